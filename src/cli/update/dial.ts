/** How a download reaches its server: as the configuration says, whatever the environment's proxy variables say. */
import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { connect as connectTls } from "node:tls";
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import { Log } from "../../observe/log.ts";
import { Clock } from "../../system/clock.ts";
import { createLookup } from "../../upstreams/bootstrap.ts";
import { loadProxies } from "../../upstreams/catalog/proxy.ts";
import { dialVia } from "../../upstreams/net/proxy.ts";
import type { Endpoint } from "../../wire/address.ts";
import { HTTPS_PORT } from "../../wire/ports.ts";

/** `signal` closes the connection. */
export type DialUrl = (url: URL, signal: AbortSignal) => Promise<Duplex>;

const HTTP_PORT = 80;
const LOOPBACK_FOR: Record<string, string> = { "0.0.0.0": "127.0.0.1", "::": "::1" };

export function createDialer(config: Config, problems: Problems): DialUrl {
  const { http, socks5 } = loadProxies(config, problems);
  const proxy = http ?? socks5;
  const addressesOf = createFinder(config);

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

/** Finds hosts as the server finds its upstreams. If the configuration gives no way to, the server itself is asked. */
function createFinder(config: Config): (host: string) => Promise<string[]> {
  const hasWay = !config.ignore_system_dns || config.bootstrap_resolvers.length + config.fallback_resolvers.length > 0;
  const ownListeners = config.listen_addresses.map(({ host, port }) => ({ host: LOOPBACK_FOR[host] ?? host, port }));
  const settings = hasWay ? config : { ...config, bootstrap_resolvers: ownListeners };
  const lookup = createLookup(settings, new Clock(), new Log(() => {}));
  return async (host) => {
    if (host === "localhost") return ["127.0.0.1", "::1"];
    return lookup(host, config.timeout).catch((cause: Error) => {
      const fix = "start the resolver, or set bootstrap_resolvers or ignore_system_dns = false";
      throw hasWay ? cause : new Error(`${cause.message}; ${fix}`, { cause });
    });
  };
}
