/** How to reach a server, as a stamp or a URL says it. Unlike a `Target`, it may be of a kind that cannot be used. */
import { isIP } from "node:net";
import { type Endpoint, parseEndpoint } from "../../wire/address.ts";
import type { DnsCryptTarget, PlainTarget, TlsPeer } from "../server.ts";

export type TlsRoute = Omit<TlsPeer, "ca">;

export type ServerRoute =
  | PlainTarget
  | Omit<DnsCryptTarget, "fragmentsBlocked">
  | { protocol: "dnscrypt-relay"; endpoint: Endpoint }
  | (TlsRoute & { protocol: "tls" | "quic" })
  | (TlsRoute & { protocol: "https" | "h3" | "odoh" | "odoh-relay"; path: string });

const MAX_HOST_LENGTH = 254;
const HOST_NAME = /^(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?$/;
/** URL parsers take a name that ends in a number, such as `127.1`, for an IPv4 address. */
const ENDS_IN_NUMBER = /(?:^|\.)(?:\d+|0x[\da-f]*)\.?$/i;

function splitPort(text: string, defaultPort: number): Endpoint {
  // Without brackets, the end of `::1:53` could be a port or a part of the address.
  if (isIP(text) === 6) throw new Error(`the IPv6 address ${JSON.stringify(text)} must be in [brackets]`);
  const endpoint = parseEndpoint(text, defaultPort);
  if (endpoint !== undefined) return endpoint;
  throw new Error(`${JSON.stringify(text)} is not a host with an optional port from 1 to 65535`);
}

/** Reads `IP[:port]`. */
export function ipAndPort(text: string, defaultPort: number): Endpoint {
  const endpoint = splitPort(text, defaultPort);
  if (isIP(endpoint.host) === 0) throw new Error(`${JSON.stringify(endpoint.host)} is not an IP address`);
  return endpoint;
}

/** Reads `host[:port]`, where an address may have a zone. */
export function hostAndPort(text: string, defaultPort: number): Endpoint {
  const endpoint = splitPort(text, defaultPort);
  return isIP(endpoint.host) === 0 ? peerAt(text, defaultPort).endpoint : endpoint;
}

/** Reads `host[:port]`. A host that is an IP address is also the address to dial. */
export function peerAt(text: string, defaultPort: number): TlsRoute {
  const { host, port } = splitPort(text, defaultPort);
  const literal = isIP(host) !== 0 && !host.includes("%");
  if (!literal && !isHostName(host)) throw new Error(`${JSON.stringify(host)} is not a host name or an IP address`);
  return { endpoint: { host: host.toLowerCase(), port }, address: literal ? host : undefined, pins: [] };
}

function isHostName(host: string): boolean {
  return host.length <= MAX_HOST_LENGTH && HOST_NAME.test(host) && !ENDS_IN_NUMBER.test(host);
}

export function httpPath(path: string): string {
  if (/^\/[!-~]*$/.test(path) && !/[#\\{}]/.test(path)) return path;
  throw new Error(`expected a path such as '/dns-query', not ${JSON.stringify(path)}`);
}

/** The IP address to dial, or `undefined` if the host has to be looked up. */
export function addressOf(route: ServerRoute): string | undefined {
  if ("address" in route) return route.address;
  return isIP(route.endpoint.host) === 0 ? undefined : route.endpoint.host;
}
