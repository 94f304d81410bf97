/** One server's totals, for metrics. Adding is atomic: a count that stepped back would be read as a restart. */
import { bucketOf, BUCKETS, type Latency, latencyOf } from "../../observe/latency.ts";

const enum Total {
  Queries,
  Failures,
  Microseconds,
  Buckets,
}

/**
 * A `BigInt` would be allocated for each addition, so a total is two words: a sum that wraps, and how often its top
 * bit has changed. A reader that comes between the two additions sees them disagree, and corrects for it.
 */
const enum Word {
  Sum,
  Halves,
  Count,
}

const HALF = 2 ** 31;
export const TRAFFIC_BYTES = (Total.Buckets + BUCKETS) * Word.Count * Int32Array.BYTES_PER_ELEMENT;

export class Traffic {
  readonly #words: Int32Array;

  constructor(memory: SharedArrayBuffer, offset: number) {
    this.#words = new Int32Array(memory, offset);
  }

  get queries(): number {
    return this.#read(Total.Queries);
  }

  get failures(): number {
    return this.#read(Total.Failures);
  }

  get latency(): Latency {
    return latencyOf((bucket) => this.#read(Total.Buckets + bucket), this.#read(Total.Microseconds) / 1000);
  }

  asked(): void {
    this.#add(Total.Queries, 1);
  }

  failed(): void {
    this.#add(Total.Failures, 1);
  }

  answered(ms: number): void {
    this.#add(Total.Buckets + bucketOf(ms), 1);
    this.#add(Total.Microseconds, Math.min(Math.round(ms * 1000), HALF - 1));
  }

  #add(total: number, amount: number): void {
    const before = Atomics.add(this.#words, total * Word.Count + Word.Sum, amount);
    if ((before ^ (before + amount)) < 0) Atomics.add(this.#words, total * Word.Count + Word.Halves, 1);
  }

  #read(total: number): number {
    const halves = Atomics.load(this.#words, total * Word.Count + Word.Halves);
    const sum = Atomics.load(this.#words, total * Word.Count + Word.Sum);
    return (halves + ((halves ^ (sum >>> 31)) & 1)) * HALF + (sum & (HALF - 1));
  }
}
