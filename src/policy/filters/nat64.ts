/** IPv4 addresses inside IPv6 ones (RFC 6052 §2.2), and what the DNS64 stages share. */
import type { Query } from "../../query/query.ts";
import {
  type Address,
  ADDRESS_WORDS,
  addressToBytes,
  IPV4_BYTES,
  type Network,
  prefixMask,
  setIPv4,
} from "../../wire/address.ts";
import { readU32 } from "../../wire/bytes.ts";
import { Flag } from "../../wire/header.ts";
import { nameFromText } from "../../wire/name.ts";
import { networks } from "./private-addresses.ts";

export const [WELL_KNOWN_PREFIX] = networks("64:ff9b::/96");
/** RFC 7050 §2.2. */
export const IPV4_ONLY = nameFromText("ipv4only.arpa");
export const WELL_KNOWN_ADDRESSES = [Uint8Array.of(192, 0, 0, 170), Uint8Array.of(192, 0, 0, 171)];
/** Bits 64 to 71 stay zero, and the IPv4 address flows around them. */
const RESERVED_BYTE = 8;

/** RFC 6147 §5.5: such a client would reject a made-up record. */
export function validatesItself({ dnssecOk, flags }: Query): boolean {
  return dnssecOk && (flags & Flag.CheckingDisabled) !== 0;
}

function placeOf(byte: number, prefixBits: number): number {
  const start = prefixBits / 8;
  return start + byte + (start <= RESERVED_BYTE && start + byte >= RESERVED_BYTE ? 1 : 0);
}

export function embed(prefix: Network, ipv4: Uint8Array): Uint8Array {
  const bytes = addressToBytes(prefix.address);
  for (let byte = 0; byte < IPV4_BYTES; byte++) bytes[placeOf(byte, prefix.bits)] = ipv4[byte];
  return bytes;
}

/** Reads into `address` the IPv4 address inside the 16 bytes at `at`. False if they are not under the prefix. */
export function extract(prefix: Network, bytes: Uint8Array, at: number, address: Address): boolean {
  for (let word = 0; word < ADDRESS_WORDS; word++)
    if ((readU32(bytes, at + 4 * word) & prefixMask(prefix.bits, word)) !== prefix.address[word]) return false;
  let ipv4 = 0;
  for (let byte = 0; byte < IPV4_BYTES; byte++) ipv4 = (ipv4 << 8) | bytes[at + placeOf(byte, prefix.bits)];
  setIPv4(address, ipv4);
  return true;
}
