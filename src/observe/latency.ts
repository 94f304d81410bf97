/** The buckets that every latency histogram has. */

const BOUNDS_MS = [0.1, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000];
export const BUCKETS = BOUNDS_MS.length + 1;

export interface Latency {
  /** The upper bound of each bucket but the last, which has none. */
  boundsMs: number[];
  /** Not cumulative, and one longer than `boundsMs`. Answers that waited for nothing are in the first. */
  counts: number[];
  sumMs: number;
}

export function bucketOf(ms: number): number {
  let bucket = 0;
  while (bucket < BOUNDS_MS.length && ms > BOUNDS_MS[bucket]) bucket++;
  return bucket;
}

export function latencyOf(countIn: (bucket: number) => number, sumMs: number): Latency {
  return { boundsMs: BOUNDS_MS, counts: Array.from({ length: BUCKETS }, (_, bucket) => countIn(bucket)), sumMs };
}
