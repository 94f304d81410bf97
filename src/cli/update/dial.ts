/** How a download reaches its server: as the configuration says, whatever the environment's proxy variables say. */
import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { connect as connectTls } from "node:tls";
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import { loadProxies } from "../../upstreams/catalog/proxy.ts";
import { dialVia } from "../../upstreams/net/proxy.ts";
import type { Routing } from "../../upstreams/routes.ts";
import type { Endpoint } from "../../wire/address.ts";
import { HTTPS_PORT } from "../../wire/ports.ts";
import { createHostLookup } from "./hosts.ts";

/** `signal` closes the connection. */
export type DialUrl = (url: URL, signal: AbortSignal) => Promise<Duplex>;

const HTTP_PORT = 80;

export function createDialer(config: Config, routing: Routing, problems: Problems): DialUrl {
  const { http, socks5 } = loadProxies(config, problems);
  const proxy = http ?? socks5;
  const addressesOf = createHostLookup(config, routing);

  async function dialFirst({ host, port }: Endpoint, signal: AbortSignal): Promise<Duplex> {
    let failure: unknown;
    for (const address of proxy || isIP(host) ? [host] : await addressesOf(host)) {
      try {
        return await dialVia(proxy, { host: address, port })(signal);
      } catch (error) {
        failure = error;
      }
    }
    throw failure;
  }

  return async (url, signal) => {
    const secure = url.protocol === "https:";
    const host = url.hostname.replace(/^\[|\]$/g, "");
    const socket = await dialFirst({ host, port: Number(url.port || (secure ? HTTPS_PORT : HTTP_PORT)) }, signal);
    if (!secure) return socket;
    // Stated, so that `NODE_TLS_REJECT_UNAUTHORIZED` cannot switch verification off.
    return connectTls({ socket, host, servername: isIP(host) ? undefined : host, rejectUnauthorized: true });
  };
}
