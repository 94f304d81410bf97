/** Which addresses count as one client. */
import type { HashSeed } from "../query/key.ts";
import { type Address, ADDRESS_WORDS, IPV4_MAPPED_BITS, isIPv4, prefixMask } from "../wire/address.ts";

const LAST_WORD = ADDRESS_WORDS - 1;
/** The first two words of an address. One IPv6 host can use any address in its /64. */
export const IPV6_CLIENT_BITS = 64;

/** An IPv4 address or an IPv6 /64, as a key for a `Map`. */
export type ClientPrefix = number | string;

export function prefixOf(client: Address): ClientPrefix {
  return isIPv4(client) ? client[LAST_WORD] : `${client[0]}:${client[1]}`;
}

/** Hashes a prefix of any length without allocating. The seed is secret, so a client cannot force a collision. */
export class PrefixHash {
  readonly #ipv4Mask: number;
  readonly #ipv6Masks: Int32Array;

  constructor(
    private readonly seed: HashSeed,
    ipv4Bits: number,
    ipv6Bits: number,
  ) {
    this.#ipv4Mask = prefixMask(IPV4_MAPPED_BITS + ipv4Bits, LAST_WORD) | 0;
    this.#ipv6Masks = Int32Array.from({ length: ADDRESS_WORDS }, (_, word) => prefixMask(ipv6Bits, word));
  }

  of(address: Address): number {
    if (isIPv4(address)) return combine(this.seed[0], address[LAST_WORD] & this.#ipv4Mask);
    let hash = 0;
    for (let word = 0; word < ADDRESS_WORDS; word++)
      hash = combine(hash ^ this.seed[word + 1], address[word] & this.#ipv6Masks[word]);
    return hash;
  }
}

/** Mixes a word into a hash. Different words give different results. */
export function combine(hash: number, word: number): number {
  let mixed = hash ^ word;
  mixed = Math.imul(mixed ^ (mixed >>> 16), 0x85ebca6b);
  mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
  return mixed ^ (mixed >>> 16);
}
