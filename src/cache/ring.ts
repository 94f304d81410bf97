/** A queue of variable-sized entries in shared memory. Each begins with its size in words. */

export const NO_ROOM = -1;
/** Written where the next entry did not fit: the queue goes on from the start. */
const WRAP = -1;

const enum Cursor {
  Head,
  Tail,
}
export const RING_HEADER_WORDS = 2;

/**
 * Every change takes effect with one write to a cursor, so a writer that dies half way leaves a sound ring.
 * The cursors count from the ring's start, which makes zeroed memory an empty ring.
 */
export class EntryRing {
  readonly #words: Int32Array;
  readonly #cursors: Int32Array;
  readonly #start: number;
  readonly #capacity: number;

  constructor(words: Int32Array, at: number, length: number) {
    this.#words = words;
    this.#cursors = words.subarray(at, at + RING_HEADER_WORDS);
    this.#start = at + RING_HEADER_WORDS;
    this.#capacity = length - RING_HEADER_WORDS;
  }

  /** Where an entry of `size` words can be written. One word always stays free, to tell full from empty. */
  vacancy(size: number): number {
    const head = this.#cursors[Cursor.Head];
    const tail = this.#cursors[Cursor.Tail];
    if (head < tail) return tail - head > size ? this.#start + head : NO_ROOM;
    if (this.#capacity - head > size) return this.#start + head;
    return tail > size ? this.#start : NO_ROOM;
  }

  /** Adds the entry that was written at a vacancy. */
  push(location: number): void {
    const head = this.#start + this.#cursors[Cursor.Head];
    if (location !== head) this.#words[head] = WRAP;
    Atomics.store(this.#cursors, Cursor.Head, location - this.#start + this.#words[location]);
  }

  /** The oldest entry of a ring that is not empty. */
  oldest(): number {
    const tail = this.#start + this.#cursors[Cursor.Tail];
    return this.#words[tail] === WRAP ? this.#start : tail;
  }

  dropOldest(): void {
    const location = this.oldest();
    Atomics.store(this.#cursors, Cursor.Tail, location - this.#start + this.#words[location]);
  }
}
