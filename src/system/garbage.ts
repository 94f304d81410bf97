/**
 * Collects the garbage of misses early. The runtime waits until there is about as much garbage as live memory, and it
 * counts the cache as live, so a stream of misses would otherwise double the cache's memory.
 */
import { edenGC, fullGC } from "bun:jsc";

/** A few megabytes of garbage. A minor collection takes over a millisecond however little there is. */
const MISSES_PER_COLLECTION = 1500;
/** The misses in flight outlive a minor collection, and then only a full one frees them. */
const GROWTH_FOR_FULL_BYTES = 2_000_000;
/** A full collection stops the thread, so the next waits this times its milliseconds squared: 0.5 s after 10 ms. */
const REST_FACTOR = 5;

let misses = 0;
let leastHeapBytes = Infinity;
let lastFullMs = 0;
let restsUntil = 0;

export function noteMiss(): void {
  if (++misses === MISSES_PER_COLLECTION) setImmediate(collect);
}

function collect(): void {
  misses = 0;
  const heapBytes = edenGC();
  const startedAt = performance.now();
  leastHeapBytes = Math.min(leastHeapBytes, heapBytes);
  if (heapBytes - leastHeapBytes < GROWTH_FOR_FULL_BYTES || startedAt < restsUntil) return;
  leastHeapBytes = fullGC();
  const now = performance.now();
  // The shorter of the last two counts, since one slow collection may only have been preempted.
  restsUntil = now + REST_FACTOR * Math.min(lastFullMs, now - startedAt) ** 2;
  lastFullMs = now - startedAt;
}
