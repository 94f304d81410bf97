/** A queue of records from one worker to the log thread. Neither side ever waits for the other. */
import { WORD_BYTES } from "../../wire/bytes.ts";
import { MAX_RECORD_WORDS } from "./record.ts";

/** 2 MiB, or some 20,000 queries. */
const RING_WORDS = 1 << 19;

/** The two positions lie a cache line apart. */
const enum Position {
  Written = 0,
  Read = 16,
  Words = 32,
}

export const FULL = -1;

export class LogRing {
  readonly words: Int32Array;
  readonly bytes: Buffer;
  readonly #positions: Int32Array;

  /** A record is never split, so the last one runs on past the end. */
  static allocate(): SharedArrayBuffer {
    return new SharedArrayBuffer((Position.Words + RING_WORDS + MAX_RECORD_WORDS) * WORD_BYTES);
  }

  constructor(memory: SharedArrayBuffer) {
    this.#positions = new Int32Array(memory, 0, Position.Words);
    this.words = new Int32Array(memory, Position.Words * WORD_BYTES);
    this.bytes = Buffer.from(memory, Position.Words * WORD_BYTES);
  }

  /** The word at which the next record goes, or `FULL`. */
  reserve(): number {
    const at = this.#positions[Position.Written];
    const read = Atomics.load(this.#positions, Position.Read);
    // Equal positions mean an empty ring, so the writer must stop short of the reader.
    const limit = read > at ? read : read === 0 ? RING_WORDS : Infinity;
    return at + MAX_RECORD_WORDS < limit ? at : FULL;
  }

  publish(end: number): void {
    Atomics.store(this.#positions, Position.Written, wrapped(end));
  }

  /** Visits the records that are there now. `read` returns where its record ends. */
  drain(read: (at: number) => number): void {
    const written = Atomics.load(this.#positions, Position.Written);
    for (let at = this.#positions[Position.Read]; at !== written;) {
      at = wrapped(read(at));
      Atomics.store(this.#positions, Position.Read, at);
    }
  }

  discard(): void {
    Atomics.store(this.#positions, Position.Read, Atomics.load(this.#positions, Position.Written));
  }
}

function wrapped(at: number): number {
  return at < RING_WORDS ? at : 0;
}
