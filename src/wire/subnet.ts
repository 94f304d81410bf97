/** The client-subnet option (RFC 7871 §6). */
import { addressFromBytes, addressToBytes, IPV4_MAPPED_BITS, isIPv4, type Network, networkOf } from "./address.ts";
import { copyOf, readU16 } from "./bytes.ts";

const enum Offset {
  Family = 0,
  Source = 2,
  Scope = 3,
  Address = 4,
}

const enum Family {
  /** Some tools send it with a /0, where the family says nothing (RFC 7871 §7.1.2). */
  None = 0,
  IPv4 = 1,
  IPv6 = 2,
}

/** Like a network's own length, `scopeBits` counts out of 128 for IPv4 too. */
export interface ScopedSubnet extends Network {
  scopeBits: number;
}

/** The length of the prefix that holds a whole address family, which is a /0 on the wire. */
export function familyBits({ address }: Network): number {
  return isIPv4(address) ? IPV4_MAPPED_BITS : 0;
}

/** The option for a query, whose scope is always 0. */
export function encodeSubnet(subnet: Network): Uint8Array {
  const base = familyBits(subnet);
  const prefix = addressToBytes(subnet.address).subarray(base / 8, Math.ceil(subnet.bits / 8));
  return Uint8Array.of(0, base === 0 ? Family.IPv6 : Family.IPv4, subnet.bits - base, 0, ...prefix);
}

/** The option for a reply: the client's own bytes (§7.2.1), with a scope of 0. */
export function echoOf(option: Uint8Array): Uint8Array {
  return copyOf(option).fill(0, Offset.Scope, Offset.Scope + 1);
}

/** Makes an echo's scope at least this long. */
export function narrowScope(echo: Uint8Array, scopeBits: number): void {
  const base = readU16(echo, Offset.Family) === Family.IPv4 ? IPV4_MAPPED_BITS : 0;
  echo[Offset.Scope] = Math.max(echo[Offset.Scope], scopeBits - base);
}

/** Gives `undefined` for an unknown family, a wrong length, or bits set past the prefix. */
export function decodeSubnet(data: Uint8Array): ScopedSubnet | undefined {
  const family = readU16(data, Offset.Family);
  const isKnown = family === Family.IPv4 || family === Family.IPv6 || (family === Family.None && !data[Offset.Source]);
  if (data.length < Offset.Address || !isKnown) return undefined;
  const base = family === Family.IPv4 ? IPV4_MAPPED_BITS : 0;
  const bits = base + data[Offset.Source];
  if (bits > 128 || data.length !== Offset.Address + Math.ceil(data[Offset.Source] / 8)) return undefined;

  const bytes = new Uint8Array((128 - base) / 8);
  bytes.set(data.subarray(Offset.Address));
  const address = addressFromBytes(bytes);
  const subnet = { ...networkOf(address, bits), scopeBits: Math.min(128, base + data[Offset.Scope]) };
  return Bun.deepEquals(subnet.address, address) ? subnet : undefined;
}
