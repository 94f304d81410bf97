import { type Address, ADDRESS_WORDS, type Network, prefixMask } from "../wire/address.ts";

/** Each network is its address words, then its mask words. */
const NETWORK_WORDS = 2 * ADDRESS_WORDS;

/** A short list of networks, tested without allocating. */
export class NetworkSet {
  readonly #words: Int32Array;

  constructor(networks: Network[]) {
    this.#words = Int32Array.from(
      networks.flatMap(({ address, bits }) => [...address, ...address.map((_, word) => prefixMask(bits, word))]),
    );
  }

  has(address: Address): boolean {
    const words = this.#words;
    for (let at = 0; at < words.length; at += NETWORK_WORDS) {
      let word = ADDRESS_WORDS - 1;
      while (word >= 0 && (address[word] & words[at + ADDRESS_WORDS + word]) === words[at + word]) word--;
      if (word < 0) return true;
    }
    return false;
  }
}
