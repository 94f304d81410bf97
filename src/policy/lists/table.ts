/**
 * A read-only table from keys to effects, in shared memory. A Bloom filter in front rules out most absent keys. The
 * rest are sought among the sorted entries, where the whole key is compared.
 */
import { effectAt, entryWords, ownWords, sharedWords } from "./entries.ts";
import { compareWords, type ListKey } from "./key.ts";
import type { SharedTable } from "./types.ts";

/** Four bits of one word, so that a test reads memory once. */
export function filterBits(hash: number): number {
  const mixed = Math.imul(hash, 0x9e3779b1);
  return (1 << (mixed >>> 27)) | (1 << (mixed >>> 22)) | (1 << (mixed >>> 17)) | (1 << (mixed >>> 12));
}

export class ListTable {
  readonly #entries: Uint16Array;
  /** Where each block starts, and where the last one ends. */
  readonly #blocks: Int32Array;
  readonly #filter: Int32Array;

  constructor({ entries, blocks, filter }: SharedTable) {
    this.#entries = new Uint16Array(entries);
    this.#blocks = new Int32Array(blocks);
    this.#filter = new Int32Array(filter);
  }

  mayHold(hash: number): boolean {
    const bits = filterBits(hash);
    return (this.#filter[hash & (this.#filter.length - 1)] & bits) === bits;
  }

  /** Writes the key's effects to `effects`, in the order of their rules, and returns their count. */
  find(key: ListKey, effects: Uint16Array): number {
    const block = this.#blockOf(key);
    if (block < 0) return 0;
    const { words, length } = key;
    const entries = this.#entries;
    let count = 0;
    let matched = 0;
    for (let at = this.#blocks[block], end = this.#blocks[block + 1]; at < end; at += entryWords(entries[at])) {
      const shared = sharedWords(entries[at]);
      // It shares the word in which the entry before it differed from the key.
      if (shared > matched) continue;
      const entryLength = shared + ownWords(entries[at]);
      const common = Math.min(length, entryLength);
      matched = shared;
      while (matched < common && entries[at + 1 + matched - shared] === words[matched]) matched++;
      if (matched === length && length === entryLength) effects[count++] = effectAt(entries, at);
      else if (matched === length || (matched < common && entries[at + 1 + matched - shared] > words[matched])) break;
    }
    return count;
  }

  /** The last block that does not start above the key, or -1. */
  #blockOf({ words, length }: ListKey): number {
    const entries = this.#entries;
    let low = 0;
    let high = this.#blocks.length - 1;
    while (low < high) {
      const middle = (low + high) >> 1;
      const at = this.#blocks[middle];
      if (compareWords(words, length, entries, at + 1, ownWords(entries[at])) < 0) high = middle;
      else low = middle + 1;
    }
    return low - 1;
  }
}
