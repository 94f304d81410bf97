/** One server's totals, for metrics. Adding is atomic: a count that stepped back would be read as a restart. */
import { bucketOf, BUCKETS, type Latency, latencyOf } from "../../observe/latency.ts";

const enum Total {
  Queries,
  Failures,
  Microseconds,
  Buckets,
}

export const TRAFFIC_BYTES = (Total.Buckets + BUCKETS) * BigInt64Array.BYTES_PER_ELEMENT;

export class Traffic {
  readonly #totals: BigInt64Array;

  constructor(memory: SharedArrayBuffer, offset: number) {
    this.#totals = new BigInt64Array(memory, offset);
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
    Atomics.add(this.#totals, Total.Queries, 1n);
  }

  failed(): void {
    Atomics.add(this.#totals, Total.Failures, 1n);
  }

  answered(ms: number): void {
    Atomics.add(this.#totals, Total.Buckets + bucketOf(ms), 1n);
    Atomics.add(this.#totals, Total.Microseconds, BigInt(Math.round(ms * 1000)));
  }

  #read(total: number): number {
    return Number(Atomics.load(this.#totals, total));
  }
}
