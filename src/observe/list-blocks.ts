/** How many queries each list has blocked. Each worker writes a count of its own, as in `Counters`. */

/** By list name. */
export type ListBlocksMemory = Map<string, SharedArrayBuffer>;

/** Counts are a processor cache line apart, so that workers do not share one. */
const STRIDE = 8;

/** A list that was there `before` a reload keeps its count. */
export function listBlocksFor(lists: string[], workers: number, before?: ListBlocksMemory): ListBlocksMemory {
  const bytes = workers * STRIDE * Float64Array.BYTES_PER_ELEMENT;
  return new Map(lists.map((list) => [list, before?.get(list) ?? new SharedArrayBuffer(bytes)]));
}

/** Workers are numbered from 1. */
export function blockCounter(memory: ListBlocksMemory, worker: number): (list: string) => void {
  const byList = new Map(memory.entries().map(([list, counts]) => [list, new Float64Array(counts)]));
  const at = (worker - 1) * STRIDE;
  return (list) => {
    const counts = byList.get(list);
    if (counts !== undefined) counts[at]++;
  };
}

export function blockTotals(memory: ListBlocksMemory): Record<string, number> {
  const total = (counts: SharedArrayBuffer): number => new Float64Array(counts).reduce((sum, count) => sum + count);
  return Object.fromEntries(memory.entries().map(([list, counts]) => [list, total(counts)]));
}
