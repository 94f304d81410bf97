/** DNS over HTTPS (RFC 8484). Bun calls its HTTP/2 and HTTP/3 servers experimental. */
import { messageOf } from "../../system/errors.ts";
import type { Endpoint } from "../../wire/address.ts";
import { MAX_MESSAGE_BYTES } from "../../wire/header.ts";
import type { TlsCertificate } from "../certificates.ts";
import type { Listener, ListenerContext } from "../listener.ts";
import { DohHandler, type HttpServer } from "./handler.ts";
import { refusal, HttpStatus } from "./responses.ts";
import { announceListener } from "./tcp-socket.ts";
import { bunTimeout } from "./timeout.ts";

/**
 * `stop()` cuts connections that are between requests, even with one on its way. So a replaced server first spends
 * this long asking its clients to reconnect.
 */
const HANDOVER_MS = 1000;

/** Without a certificate it speaks plain HTTP, for a reverse proxy. */
export function listenHttps(
  endpoint: Endpoint,
  certificate: TlsCertificate | undefined,
  context: ListenerContext,
  { onlyHttp3 }: { onlyHttp3: boolean } = { onlyHttp3: false },
): Listener {
  const handler = new DohHandler(context);
  const serve = (tls: TlsCertificate | undefined): HttpServer =>
    Bun.serve({
      hostname: endpoint.host,
      port: endpoint.port,
      reusePort: true,
      ipv6Only: endpoint.host.includes(":"),
      tls,
      http1: !onlyHttp3,
      http2: !onlyHttp3,
      http3: tls !== undefined && context.config.local_doh.http3,
      idleTimeout: bunTimeout(context.config.tcp_idle_timeout),
      maxRequestBodySize: MAX_MESSAGE_BYTES,
      development: false,
      // Without an ID, Bun never treats a new server as a reload of an old one.
      id: null,
      fetch(request, reached) {
        const response = handler.respond(request, reached);
        return reached === server ? response : withConnectionClose(response);
      },
      error(error) {
        context.log.error(`a DoH request failed: ${messageOf(error)}`);
        return refusal(HttpStatus.InternalError);
      },
    });

  let server = serve(certificate);
  announceListener();
  /** With the time at which each was replaced. */
  const replaced = new Map<HttpServer, number>();
  return {
    close() {
      for (const each of [server, ...replaced.keys()]) void each.stop();
      replaced.clear();
    },
    maintain() {
      handler.maintain();
      for (const [old, since] of replaced) {
        if (context.clock.now() - since < HANDOVER_MS) continue;
        void old.stop();
        replaced.delete(old);
      }
    },
    /** `reload({ tls })` would keep the old certificate, so a second server takes over the port. */
    renew(next) {
      const old = server;
      server = serve(next);
      announceListener();
      replaced.set(old, context.clock.now());
    },
  };
}

async function withConnectionClose(pending: Response | Promise<Response>): Promise<Response> {
  const response = await pending;
  response.headers.set("connection", "close");
  return response;
}
