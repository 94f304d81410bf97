/** From what a stamp or a URL says to what a transport needs. */
import type { Config } from "../../config/schema.ts";
import { quicLimit } from "../quic/limits.ts";
import type { HttpsTarget, Target, TlsPeer, TlsTuning } from "../server.ts";
import { type Credentials, credentialsFor } from "./credentials.ts";
import type { CatalogEntry } from "./entry.ts";
import type { Proxies } from "./proxy.ts";
import type { TlsRoute, ServerRoute } from "./route.ts";
import { tcpOnlyKeys } from "./tuning.ts";

/** What the configuration adds to every server that can take it. */
export interface TargetOptions {
  proxies: Proxies;
  credentials: Credentials;
  tuning: TlsTuning;
}

type Outcome = Target | { unsupported: string } | { refused: string };

const UNSUPPORTED = {
  odoh: "Oblivious DoH",
  "odoh-relay": "an Oblivious DoH relay",
  "dnscrypt-relay": "a DNSCrypt relay",
};

const OVER_UDP: Partial<Record<ServerRoute["protocol"], string>> = { udp: "tcp://", quic: "tls://", h3: "https://" };

/** The target, or the reason why no transport can take this route. */
export function targetOf(route: ServerRoute, entry: CatalogEntry, config: Config, options: TargetOptions): Outcome {
  const { socks5, http } = options.proxies;
  const proxy = route.protocol === "https" ? (http ?? socks5) : (socks5 ?? http);
  const instead = OVER_UDP[route.protocol];
  if (proxy && instead) {
    return { refused: `it needs UDP, which ${socks5 ? "proxy" : "http_proxy"} cannot carry; use a ${instead} url` };
  }
  const peerOf = ({ endpoint, address, pins }: TlsRoute): TlsPeer => {
    return { endpoint, address, pins, ...credentialsFor(entry, options.credentials), tuning: options.tuning };
  };
  switch (route.protocol) {
    case "udp":
    case "tcp":
      return { ...route, proxy };
    case "dnscrypt":
      return { ...route, proxy, fragmentsBlocked: blocksFragments(entry.name, config) };
    case "tls":
      return { protocol: "tls", ...peerOf(route), proxy };
    case "https":
      return withHttp3({ protocol: "https", ...peerOf(route), path: route.path, proxy }, config);
    case "quic":
      return unlessLimited({ protocol: "quic", ...peerOf(route) }, "QUIC");
    case "h3":
      return unlessLimited({ protocol: "h3", ...peerOf(route), path: route.path }, "HTTP/3");
    default:
      return { unsupported: `${UNSUPPORTED[route.protocol]} is not supported as an upstream` };
  }
}

function unlessLimited(target: Target & TlsPeer, client: "QUIC" | "HTTP/3"): Outcome {
  const refused = quicLimit(target, client);
  return refused === undefined ? target : { refused };
}

/** The upgrade is optional, so it is skipped if HTTP/3 could not honour some other setting. */
function withHttp3(target: HttpsTarget, config: Config): HttpsTarget {
  if (!config.http3 || target.proxy || tcpOnlyKeys(config).length > 0 || quicLimit(target, "HTTP/3") !== undefined)
    return target;
  return { ...target, http3: config.http3_probe ? "first" : "offered" };
}

function blocksFragments(name: string, config: Config): boolean {
  const { fragments_blocked, broken_query_padding } = config.broken_implementations;
  return hasName(fragments_blocked, name) || hasName(broken_query_padding, name);
}

export function hasName(names: string[], name: string): boolean {
  return names.some((each) => each.trim().toLowerCase() === name.toLowerCase());
}
