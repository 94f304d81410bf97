/** From what a stamp or a URL says to what a transport needs. */
import type { Config } from "../../config/schema.ts";
import type { Target } from "../server.ts";
import type { Entry } from "./entry.ts";
import type { Route } from "./route.ts";

const UNSUPPORTED = {
  tls: "DNS over TLS",
  quic: "DNS over QUIC",
  h3: "DNS over HTTP/3",
  odoh: "Oblivious DoH",
  "odoh-relay": "an Oblivious DoH relay",
  "dnscrypt-relay": "a DNSCrypt relay",
};

/** The target, or the reason why no transport can take this route. */
export function targetOf(route: Route, entry: Entry, config: Config): Target | { unsupported: string } {
  switch (route.protocol) {
    case "udp":
    case "tcp":
      return route;
    case "dnscrypt":
      return { ...route, fragmentsBlocked: blocksFragments(entry.name, config) };
    case "https":
      return { ...route, protocol: "https", ca: entry.ca };
    default:
      return { unsupported: `${UNSUPPORTED[route.protocol]} is not supported as an upstream` };
  }
}

function blocksFragments(name: string, config: Config): boolean {
  const { fragments_blocked, broken_query_padding } = config.broken_implementations;
  return hasName(fragments_blocked, name) || hasName(broken_query_padding, name);
}

export function hasName(names: string[], name: string): boolean {
  return names.some((each) => each.trim().toLowerCase() === name.toLowerCase());
}
