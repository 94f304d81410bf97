/**
 * A read-only hash table from keys to effects, in shared memory. Entries lie end to end, bucket by bucket: a header
 * word with the key's length and the effect, then the key. A Bloom filter in front turns most strangers away.
 */
import type { Key } from "./key.ts";
import type { SharedTable } from "./types.ts";

const LENGTH_BITS = 7;
const LENGTH_MASK = (1 << LENGTH_BITS) - 1;
/** An effect this high does not fit in the header, and follows the key in a word of its own. */
const WIDE_EFFECT = 0xffff >> LENGTH_BITS;
const KEYS_PER_BUCKET = 8;
const KEYS_PER_FILTER_WORD = 3;

function entryWords(header: number): number {
  return 1 + (header & LENGTH_MASK) + (header >> LENGTH_BITS === WIDE_EFFECT ? 1 : 0);
}

/** Four bits of one word, so that a test reads memory once. */
function filterBits(hash: number): number {
  const mixed = Math.imul(hash, 0x9e3779b1);
  return (1 << (mixed >>> 27)) | (1 << (mixed >>> 22)) | (1 << (mixed >>> 17)) | (1 << (mixed >>> 12));
}

function sameWords(a: Uint16Array, aStart: number, b: Uint16Array, bStart: number, length: number): boolean {
  for (let at = 0; at < length; at++) if (a[aStart + at] !== b[bStart + at]) return false;
  return true;
}

export class Table {
  readonly #entries: Uint16Array;
  /** Where each bucket starts, and where the last one ends. */
  readonly #buckets: Int32Array;
  readonly #filter: Int32Array;

  constructor({ entries, buckets, filter }: SharedTable) {
    this.#entries = new Uint16Array(entries);
    this.#buckets = new Int32Array(buckets);
    this.#filter = new Int32Array(filter);
  }

  mayHold(hash: number): boolean {
    const bits = filterBits(hash);
    return (this.#filter[hash & (this.#filter.length - 1)] & bits) === bits;
  }

  /** Writes the key's effects to `effects`, and returns their count. */
  find({ words, length, hash }: Key, effects: Uint16Array): number {
    const entries = this.#entries;
    const bucket = hash & (this.#buckets.length - 2);
    let count = 0;
    for (let at = this.#buckets[bucket]; at < this.#buckets[bucket + 1]; at += entryWords(entries[at])) {
      if ((entries[at] & LENGTH_MASK) !== length || !sameWords(entries, at + 1, words, 0, length)) continue;
      const effect = entries[at] >> LENGTH_BITS;
      effects[count++] = effect === WIDE_EFFECT ? entries[at + 1 + length] : effect;
    }
    return count;
  }
}

const FIRST_CAPACITY = 1024;
/** While the table is built, each entry has its hash before it. */
const HASH_WORDS = 2;

export class TableBuilder {
  #staged = new Uint16Array(FIRST_CAPACITY);
  #end = 0;
  #count = 0;

  add({ words, length, hash }: Key, effect: number): void {
    const header = length | (Math.min(effect, WIDE_EFFECT) << LENGTH_BITS);
    const start = this.#end + HASH_WORDS;
    this.#end = start + entryWords(header);
    if (this.#end > this.#staged.length) {
      this.#staged = new Uint16Array(this.#staged.buffer.transfer(2 * this.#staged.byteLength));
    }
    const staged = this.#staged;
    staged[start - 2] = hash >>> 16;
    staged[start - 1] = hash;
    staged[start] = header;
    for (let at = 0; at < length; at++) staged[start + 1 + at] = words[at];
    if (effect >= WIDE_EFFECT) staged[start + 1 + length] = effect;
    this.#count++;
  }

  /** The builder cannot be used again. */
  finish(): SharedTable {
    const staged = this.#staged;
    const { firsts, nexts, starts, words } = this.#chain();
    const entries = new Uint16Array(new SharedArrayBuffer(2 * words));
    const buckets = new Int32Array(new SharedArrayBuffer(4 * (firsts.length + 1)));
    const filter = new Int32Array(new SharedArrayBuffer(4 * powerOfTwo(this.#count / KEYS_PER_FILTER_WORD)));
    let end = 0;
    for (let bucket = 0; bucket < firsts.length; bucket++) {
      for (let entry = firsts[bucket]; entry !== 0; entry = nexts[entry]) {
        const start = starts[entry];
        const hash = this.#hashAt(start);
        filter[hash & (filter.length - 1)] |= filterBits(hash);
        for (let at = start; at < start + entryWords(staged[start]); at++) entries[end++] = staged[at];
      }
      buckets[bucket + 1] = end;
    }
    return { entries: entries.buffer, buckets: buckets.buffer, filter: filter.buffer };
  }

  /** Links each bucket's entries in order, without repeats. Entries count from 1, so that 0 ends a chain. */
  #chain(): { firsts: Int32Array; nexts: Int32Array; starts: Int32Array; words: number } {
    const staged = this.#staged;
    const firsts = new Int32Array(powerOfTwo(this.#count / KEYS_PER_BUCKET));
    const nexts = new Int32Array(this.#count + 1);
    const starts = new Int32Array(this.#count + 1);
    let words = 0;
    for (let entry = 1, start = HASH_WORDS; entry <= this.#count; entry++) {
      const size = entryWords(staged[start]);
      const bucket = this.#hashAt(start) & (firsts.length - 1);
      let last = 0;
      let same = firsts[bucket];
      for (; same !== 0 && !sameWords(staged, start, staged, starts[same], size); same = nexts[same]) last = same;
      if (same === 0) {
        if (last === 0) firsts[bucket] = entry;
        else nexts[last] = entry;
        starts[entry] = start;
        words += size;
      }
      start += size + HASH_WORDS;
    }
    return { firsts, nexts, starts, words };
  }

  #hashAt(start: number): number {
    return (this.#staged[start - 2] << 16) | this.#staged[start - 1];
  }
}

function powerOfTwo(atLeast: number): number {
  return 2 ** Math.ceil(Math.log2(Math.max(1, atLeast)));
}
