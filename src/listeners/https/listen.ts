/** DNS over HTTPS (RFC 8484). Bun calls its HTTP/2 and HTTP/3 servers experimental. */
import { messageOf } from "../../system/errors.ts";
import type { Endpoint } from "../../wire/address.ts";
import { MAX_MESSAGE_BYTES } from "../../wire/header.ts";
import type { Certificate } from "../certificates.ts";
import type { Listener, ListenerContext } from "../listener.ts";
import { Handler, type Server } from "./handler.ts";
import { refusal, Status } from "./responses.ts";
import { bunTimeout } from "./timeout.ts";

/** Without a certificate it speaks plain HTTP, for a reverse proxy. */
export function listenHttps(
  endpoint: Endpoint,
  certificate: Certificate | undefined,
  context: ListenerContext,
): Listener {
  const handler = new Handler(context);
  const serve = (tls: Certificate | undefined): Server =>
    Bun.serve({
      hostname: endpoint.host,
      port: endpoint.port,
      reusePort: true,
      ipv6Only: endpoint.host.includes(":"),
      tls,
      http2: true,
      http3: tls !== undefined && context.config.local_doh.http3,
      idleTimeout: bunTimeout(context.config.tcp_idle_timeout),
      maxRequestBodySize: MAX_MESSAGE_BYTES,
      development: false,
      // Servers with no ID are never taken for one another.
      id: null,
      fetch: (request, server) => handler.respond(request, server),
      error(error) {
        context.log.error(`a DoH request failed: ${messageOf(error)}`);
        return refusal(Status.InternalError);
      },
    });

  let server = serve(certificate);
  return {
    close: () => void server.stop(),
    maintain: () => handler.maintain(),
    /** `reload({ tls })` would keep the old certificate, so a second server takes over the port. */
    renew(next) {
      const old = server;
      server = serve(next);
      void old.stop();
    },
  };
}
