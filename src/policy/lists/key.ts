/** Names and networks as the keys of a table: a run of 16-bit words, and a hash. */
import { type Address, ADDRESS_WORDS, prefixMask } from "../../wire/address.ts";
import type { Labels } from "../../wire/labels.ts";

/** With 0 for padding these are 40 digits, and three such digits fit in 16 bits. */
const ALPHABET = ".abcdefghijklmnopqrstuvwxyz0123456789-_";
const RADIX = ALPHABET.length + 1;
const DOT_DIGIT = 1;
const DIGITS_PER_WORD = 3;
export const MAX_KEY_WORDS = 85;
/** 0 for a byte that no listed name has in a label. */
const DIGITS = Uint8Array.from(
  { length: 256 },
  (_, byte) => ALPHABET.indexOf(String.fromCharCode(byte), DOT_DIGIT) + 1,
);

/** One can be reused, so that a lookup allocates nothing. */
export class ListKey {
  readonly words = new Uint16Array(MAX_KEY_WORDS);
  length = 0;
  hash = 0;

  /**
   * The last label comes first, so that names in one domain start alike. Returns false if the suffix is not a host
   * name, and so is in no list.
   */
  setName(labels: Labels, suffix: number): boolean {
    const { bytes, starts } = labels;
    let length = 0;
    let word = 0;
    let digits = 0;
    for (let label = labels.count - 1; label >= suffix; label--) {
      const dot = starts[label + 1];
      for (let at = starts[label] + 1, end = label === suffix ? dot : dot + 1; at < end; at++) {
        const digit = at === dot ? DOT_DIGIT : DIGITS[bytes[at]];
        if (digit === 0) return false;
        word = word * RADIX + digit;
        if (++digits === DIGITS_PER_WORD) {
          this.words[length++] = word;
          word = digits = 0;
        }
      }
    }
    if (digits > 0) this.words[length++] = word;
    this.length = length;
    this.hash = labels.hashes[suffix];
    return true;
  }

  setNetwork(address: Address, bits: number): void {
    let hash = bits;
    this.words[0] = bits;
    for (let word = 0; word < ADDRESS_WORDS; word++) {
      const kept = address[word] & prefixMask(bits, word);
      this.words[1 + 2 * word] = kept >>> 16;
      this.words[2 + 2 * word] = kept;
      hash = Math.imul(hash ^ kept ^ (kept >>> 16), 0x85ebca6b);
      hash ^= hash >>> 15;
    }
    this.length = 1 + 2 * ADDRESS_WORDS;
    this.hash = hash;
  }
}

/** The order of keys: negative if `a` comes first. */
export function compareWords(a: Uint16Array, aLength: number, b: Uint16Array, bStart: number, bLength: number): number {
  const common = Math.min(aLength, bLength);
  for (let at = 0; at < common; at++) if (a[at] !== b[bStart + at]) return a[at] - b[bStart + at];
  return aLength - bLength;
}
