/** Counts of answers. Each worker writes a row of its own, so counting needs no atomic operation. */
import type { Source } from "../query/answer.ts";

/** A whole number of processor cache lines, so that workers do not share one. */
const ROW = 16;

export class Counters {
  readonly #counts: Float64Array;
  readonly #row: number;

  static allocate(workers: number): SharedArrayBuffer {
    return new SharedArrayBuffer((workers + 1) * ROW * Float64Array.BYTES_PER_ELEMENT);
  }

  /** `thread` is a worker's number, or 0 for the main thread. */
  constructor(memory: SharedArrayBuffer, thread: number) {
    this.#counts = new Float64Array(memory);
    this.#row = thread * ROW;
  }

  count(source: Source): void {
    this.#counts[this.#row + source]++;
  }

  total(source: Source): number {
    return this.#counts.reduce((sum, count, at) => (at % ROW === source ? sum + count : sum), 0);
  }
}
