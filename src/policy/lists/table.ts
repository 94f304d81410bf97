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
    const buckets = new Int32Array(new SharedArrayBuffer(4 * (powerOfTwo(this.#count / KEYS_PER_BUCKET) + 1)));
    const filter = new Int32Array(new SharedArrayBuffer(4 * powerOfTwo(this.#count / KEYS_PER_FILTER_WORD)));
    this.#measure(buckets, filter);
    const sorted = this.#sort(buckets);
    release(this.#staged);
    const words = dropRepeats(sorted, buckets);
    const entries = new Uint16Array(new SharedArrayBuffer(2 * words));
    entries.set(sorted.subarray(0, words));
    release(sorted);
    return { entries: entries.buffer, buckets: buckets.buffer, filter: filter.buffer };
  }

  /** Fills the filter, and finds where each bucket starts. */
  #measure(buckets: Int32Array, filter: Int32Array): void {
    for (let start = HASH_WORDS, size; start < this.#end; start += size + HASH_WORDS) {
      const hash = this.#hashAt(start);
      size = entryWords(this.#staged[start]);
      buckets[(hash & (buckets.length - 2)) + 1] += size;
      filter[hash & (filter.length - 1)] |= filterBits(hash);
    }
    for (let bucket = 1; bucket < buckets.length; bucket++) buckets[bucket] += buckets[bucket - 1];
  }

  #sort(buckets: Int32Array): Uint16Array<ArrayBuffer> {
    const staged = this.#staged;
    const sorted = new Uint16Array(buckets[buckets.length - 1]);
    const ends = buckets.slice();
    for (let start = HASH_WORDS, size; start < this.#end; start += size + HASH_WORDS) {
      const bucket = this.#hashAt(start) & (buckets.length - 2);
      const to = ends[bucket];
      size = entryWords(staged[start]);
      ends[bucket] += size;
      for (let at = 0; at < size; at++) sorted[to + at] = staged[start + at];
    }
    return sorted;
  }

  #hashAt(start: number): number {
    return (this.#staged[start - 2] << 16) | this.#staged[start - 1];
  }
}

/** Closes up the entries and their buckets in place, and returns the words that are left. */
function dropRepeats(entries: Uint16Array, buckets: Int32Array): number {
  let from = 0;
  let end = 0;
  for (let bucket = 0; bucket < buckets.length - 1; bucket++) {
    for (let size; from < buckets[bucket + 1]; from += size) {
      size = entryWords(entries[from]);
      let same = buckets[bucket];
      while (same < end && !sameWords(entries, same, entries, from, size)) same += entryWords(entries[same]);
      if (same < end) continue;
      if (end < from) entries.copyWithin(end, from, from + size);
      end += size;
    }
    buckets[bucket + 1] = end;
  }
  return end;
}

/** Frees an array now, and not at the next collection, to keep the peak low. */
function release(array: Uint16Array<ArrayBuffer>): void {
  array.buffer.transfer(0);
}

function powerOfTwo(atLeast: number): number {
  return 2 ** Math.ceil(Math.log2(Math.max(1, atLeast)));
}
