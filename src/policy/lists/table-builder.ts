/** Builds a table by merge sort. Each run is packed as soon as it is sorted, so no list is ever held unpacked. */
import { EntryReader, EntryWriter } from "./entries.ts";
import { compareWords, type ListKey, MAX_KEY_WORDS } from "./key.ts";
import { filterBits } from "./table.ts";
import type { SharedTable } from "./types.ts";

const KEYS_PER_FILTER_WORD = 3;
const RUN_KEYS = 1 << 15;
const RUN_WORDS = 12 * RUN_KEYS;
const WORD_VALUES = 0x10000;

interface Run {
  entries: Uint16Array<ArrayBuffer>;
  hashes: Int32Array<ArrayBuffer>;
}

export class ListTableBuilder {
  readonly #runs: Run[] = [];
  /** The keys that are in no run yet. */
  readonly #words = new Uint16Array(RUN_WORDS);
  readonly #starts = new Int32Array(RUN_KEYS + 1);
  readonly #effects = new Uint16Array(RUN_KEYS);
  readonly #hashes = new Int32Array(RUN_KEYS);
  #count = 0;

  add({ words, length, hash }: ListKey, effect: number): void {
    const start = this.#starts[this.#count];
    for (let at = 0; at < length; at++) this.#words[start + at] = words[at];
    this.#effects[this.#count] = effect;
    this.#hashes[this.#count] = hash;
    this.#starts[++this.#count] = start + length;
    if (this.#count === RUN_KEYS || start + length + MAX_KEY_WORDS > RUN_WORDS) this.#endRun();
  }

  /** The builder cannot be used again. */
  finish(): SharedTable {
    this.#endRun();
    const merged = merge(this.#runs.map((run) => run.entries));
    const filter = new Int32Array(new SharedArrayBuffer(4 * powerOfTwo(merged.keys / KEYS_PER_FILTER_WORD)));
    for (const { entries, hashes } of this.#runs) {
      addToFilter(filter, hashes);
      release(entries, hashes);
    }
    // A collection also hands freed memory back to the system.
    if (this.#runs.length > 1) Bun.gc(true);
    const blocks = new Int32Array(new SharedArrayBuffer(4 * (merged.blocks.length + 1)));
    blocks.set(merged.blocks);
    blocks[merged.blocks.length] = merged.entries.length;
    const entries = new Uint16Array(new SharedArrayBuffer(merged.entries.byteLength));
    entries.set(merged.entries);
    release(merged.entries);
    return { entries: entries.buffer, blocks: blocks.buffer, filter: filter.buffer };
  }

  #endRun(): void {
    const starts = this.#starts;
    const order = new Float64Array(this.#count);
    for (let at = 0; at < order.length; at++) order[at] = at;
    this.#sort(order, 0);
    const writer = new EntryWriter(starts[this.#count] + this.#count);
    for (let at = 0; at < order.length; at++) {
      const key = keyIn(order[at]);
      writer.write(this.#words, starts[key], starts[key + 1] - starts[key], this.#effects[key]);
    }
    this.#runs.push({ entries: writer.entries.slice(), hashes: this.#hashes.slice(0, this.#count) });
    release(writer.entries, order);
    this.#count = 0;
  }

  /**
   * Sorts keys that agree before `depth`, and keeps equal ones in the order they came. Two words and the key's number
   * make one number, since the runtime sorts numbers several times faster than it does with a comparison function.
   */
  #sort(order: Float64Array, depth: number): void {
    for (let at = 0; at < order.length; at++) {
      const key = keyIn(order[at]);
      order[at] = (this.#wordOf(key, depth) * WORD_VALUES + this.#wordOf(key, depth + 1)) * RUN_KEYS + key;
    }
    order.sort();
    for (let from = 0, to = 1; from < order.length; from = to++) {
      const key = keyIn(order[from]);
      while (to < order.length && order[to] < order[from] - key + RUN_KEYS) to++;
      const mayGoOn = this.#starts[key] + depth + 2 <= this.#starts[key + 1];
      if (to - from > 1 && mayGoOn) this.#sort(order.subarray(from, to), depth + 2);
    }
  }

  /** Past the end it is 0, which no name has as a word. Networks do, but they are all of one length. */
  #wordOf(key: number, depth: number): number {
    const at = this.#starts[key] + depth;
    return at < this.#starts[key + 1] ? this.#words[at] : 0;
  }
}

function keyIn(sortable: number): number {
  return sortable & (RUN_KEYS - 1);
}

/** Of equal keys, those of an earlier run come first. */
function merge(runs: Uint16Array[]): EntryWriter {
  const writer = new EntryWriter(runs.reduce((words, run) => words + run.length, 0));
  const readers = runs.map((run) => new EntryReader(run)).filter((reader) => reader.next());
  const compare = (a: number, b: number): number =>
    compareWords(readers[a].words, readers[a].length, readers[b].words, 0, readers[b].length) || a - b;
  const heap = [...readers.keys()].toSorted(compare);
  while (heap.length > 0) {
    const reader = readers[heap[0]];
    writer.write(reader.words, 0, reader.length, reader.effect);
    if (reader.next()) siftDown(heap, compare);
    else {
      heap.shift();
      heap.sort(compare);
    }
  }
  return writer;
}

/** Moves the top of a binary heap down to its place. */
function siftDown(heap: number[], compare: (a: number, b: number) => number): void {
  const top = heap[0];
  let at = 0;
  for (let child = 1; child < heap.length; child = 2 * at + 1) {
    if (child + 1 < heap.length && compare(heap[child + 1], heap[child]) < 0) child++;
    if (compare(top, heap[child]) < 0) break;
    heap[at] = heap[child];
    at = child;
  }
  heap[at] = top;
}

function addToFilter(filter: Int32Array, hashes: Int32Array): void {
  for (let at = 0; at < hashes.length; at++) filter[hashes[at] & (filter.length - 1)] |= filterBits(hashes[at]);
}

/** Frees arrays now, and not at the next collection, to keep the peak low. */
function release(...arrays: ArrayBufferView<ArrayBuffer>[]): void {
  for (const { buffer } of arrays) buffer.transfer(0);
}

function powerOfTwo(atLeast: number): number {
  return 2 ** Math.ceil(Math.log2(Math.max(1, atLeast)));
}
