/** IP addresses, networks and endpoints, between text and numbers. */
import { isIP } from "node:net";
import { readU32, writeU32 } from "./bytes.ts";

/** Four 32-bit words, most significant first. IPv4 is held as `::ffff:a.b.c.d`, so one comparison serves both. */
export type Address = Int32Array;

export interface Network {
  address: Address;
  /** Prefix length out of 128, for IPv4 too. */
  bits: number;
}

/** An IP address or a host name, without brackets, and a port. */
export interface Endpoint {
  host: string;
  port: number;
}

export const IPV4_BYTES = 4;
export const IPV6_BYTES = 16;
export const ADDRESS_WORDS = 4;
const IPV4_MAPPED_WORD = 0xffff;
const DIGIT_ZERO = 0x30;
/** The bits that come before an IPv4 address in its mapped form. */
export const IPV4_MAPPED_BITS = 96;

/** Loopback, private (RFC 1918, RFC 4193), carrier-grade NAT (RFC 6598) and link-local networks. */
export const NEARBY_NETWORKS = [
  "127.0.0.0/8",
  "10.0.0.0/8",
  "172.16.0.0/12",
  "192.168.0.0/16",
  "100.64.0.0/10",
  "169.254.0.0/16",
  "::1",
  "fc00::/7",
  "fe80::/10",
];

export function isIPv4(address: Address): boolean {
  return address[0] === 0 && address[1] === 0 && address[2] === IPV4_MAPPED_WORD;
}

/** `0.0.0.0` or `::`. */
export function isUnspecified(address: Address): boolean {
  return address[3] === 0 && (isIPv4(address) || (address[0] | address[1] | address[2]) === 0);
}

export function isLoopback(host: string): boolean {
  const address = parseAddress(host);
  return address !== undefined && /^(127\.|::1$)/.test(formatAddress(address));
}

/** Whether two IP literals are the same address, however they are spelt. */
export function sameHost(a: string, b: string): boolean {
  return Bun.deepEquals(parseAddress(a), parseAddress(b));
}

/** Reads an IP literal into `address`. An IPv6 `%zone` is ignored. */
export function parseAddress(text: string, address: Address = new Int32Array(ADDRESS_WORDS)): Address | undefined {
  const family = isIP(text);
  if (family === 0) return undefined;
  if (family === 4) return setIPv4(address, dottedToWord(text));
  const [groups, tail = []] = text.split("%")[0].split("::").map(groupsOf);
  while (groups.length + tail.length < 2 * ADDRESS_WORDS) groups.push(0);
  for (const group of tail) groups.push(group);
  for (let word = 0; word < ADDRESS_WORDS; word++) address[word] = (groups[2 * word] << 16) | groups[2 * word + 1];
  return address;
}

export function setIPv4(address: Address, ipv4: number): Address {
  address[0] = address[1] = 0;
  address[2] = IPV4_MAPPED_WORD;
  address[3] = ipv4;
  return address;
}

/** It runs for each datagram that is not batched, so it makes no strings. */
function dottedToWord(text: string): number {
  let word = 0;
  let part = 0;
  for (let at = 0; at < text.length; at++) {
    const digit = text.charCodeAt(at) - DIGIT_ZERO;
    if (digit < 0) word = (word | part) << 8;
    part = digit < 0 ? 0 : 10 * part + digit;
  }
  return word | part;
}

function groupsOf(text: string): number[] {
  if (text === "") return [];
  const groups: number[] = [];
  for (const group of text.split(":")) {
    if (group.includes(".")) groups.push(dottedToWord(group) >>> 16, dottedToWord(group) & 0xffff);
    else groups.push(parseInt(group, 16));
  }
  return groups;
}

/** Dotted IPv4, or IPv6 in its canonical form (RFC 5952). */
export function formatAddress(address: Address): string {
  const last = address[3];
  if (isIPv4(address)) return `${last >>> 24}.${(last >> 16) & 0xff}.${(last >> 8) & 0xff}.${last & 0xff}`;
  const groups = [...address].flatMap((word) => [word >>> 16, word & 0xffff]).map((group) => group.toString(16));
  return new URL(`http://[${groups.join(":")}]`).hostname.slice(1, -1);
}

/** Reads the 4 or 16 bytes of an A or AAAA record. */
export function addressFromBytes(bytes: Uint8Array): Address {
  if (bytes.length === IPV4_BYTES) return setIPv4(new Int32Array(ADDRESS_WORDS), readU32(bytes, 0));
  return new Int32Array(ADDRESS_WORDS).map((_, word) => readU32(bytes, 4 * word));
}

/** All 16 bytes. An IPv4 address is the last four. */
export function addressToBytes(address: Address): Uint8Array {
  const bytes = new Uint8Array(4 * ADDRESS_WORDS);
  for (let word = 0; word < ADDRESS_WORDS; word++) writeU32(bytes, 4 * word, address[word]);
  return bytes;
}

/** The name of the PTR record for an address of 4 or 16 bytes (RFC 1035 §3.5, RFC 3596 §2.5). */
export function reverseName(bytes: Uint8Array): string {
  if (bytes.length === IPV4_BYTES) return `${bytes[3]}.${bytes[2]}.${bytes[1]}.${bytes[0]}.in-addr.arpa`;
  return `${bytes.toHex().split("").toReversed().join(".")}.ip6.arpa`;
}

/** The mask that a prefix of `bits` puts on one word of an address. */
export function prefixMask(bits: number, word: number): number {
  const kept = bits - 32 * word;
  if (kept <= 0) return 0;
  return kept >= 32 ? -1 : -1 << (32 - kept);
}

/** Reads `192.0.2.0/24`, `2001:db8::/32` or a single address. */
export function parseNetwork(text: string): Network | undefined {
  const [, host = "", length] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  const address = parseAddress(host);
  const bits = length === undefined ? 128 : Number(length) + (host.includes(":") ? 0 : IPV4_MAPPED_BITS);
  if (address === undefined || bits > 128) return undefined;
  return networkOf(address, bits);
}

export function networkOf(address: Address, bits: number): Network {
  return { address: address.map((value, word) => value & prefixMask(bits, word)), bits };
}

/** Reads `host:port` or `[v6]:port`. Given a default, the port is optional and IPv6 needs no brackets. */
export function parseEndpoint(text: string, defaultPort?: number): Endpoint | undefined {
  const [, bracketed, bare, digits] = /^(?:\[([^\]]+)\]|([^:[\]\s/]+))(?::(\d{1,5}))?$/.exec(text) ?? [];
  const host = isIP(text) === 6 ? text : (bracketed ?? bare);
  const port = digits === undefined ? defaultPort : Number(digits);
  if (host === undefined || port === undefined || port < 1 || port > 0xffff) return undefined;
  return bracketed !== undefined && isIP(bracketed) !== 6 ? undefined : { host, port };
}

export function formatEndpoint({ host, port }: Endpoint): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}
