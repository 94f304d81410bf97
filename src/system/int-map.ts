/** 2³² over the golden ratio. Multiplying by it spreads any difference into the high bits. */
export const SPREAD = 0x9e3779b1;
const FIRST_BITS = 4;

interface Item<Value> {
  readonly key: number;
  value: Value;
  next: Item<Value> | undefined;
}

/**
 * For entries that come and go with each query. A `Map` replaces its table as they do, and links each old table to
 * the next. So one table in the old generation keeps all later ones, and their entries, until a full collection.
 * Keys are integers that no client can choose.
 */
export class IntMap<Value> {
  size = 0;
  #bits = FIRST_BITS;
  #buckets = emptyBuckets<Value>(FIRST_BITS);

  get(key: number): Value | undefined {
    return this.#find(key)?.value;
  }

  set(key: number, value: Value): void {
    const item = this.#find(key);
    if (item !== undefined) return void (item.value = value);
    if (++this.size > this.#buckets.length) this.#grow();
    this.#link(key, value);
  }

  delete(key: number): void {
    const at = this.#bucketOf(key);
    let before: Item<Value> | undefined;
    for (let item = this.#buckets[at]; item !== undefined; before = item, item = item.next) {
      if (item.key !== key) continue;
      if (before === undefined) this.#buckets[at] = item.next;
      else before.next = item.next;
      this.size--;
      return;
    }
  }

  /** A copy, in no particular order. */
  entries(): [key: number, value: Value][] {
    const entries: [number, Value][] = [];
    for (let item of this.#buckets) for (; item !== undefined; item = item.next) entries.push([item.key, item.value]);
    return entries;
  }

  #bucketOf(key: number): number {
    return Math.imul(key, SPREAD) >>> (32 - this.#bits);
  }

  #find(key: number): Item<Value> | undefined {
    let item = this.#buckets[this.#bucketOf(key)];
    while (item !== undefined && item.key !== key) item = item.next;
    return item;
  }

  #link(key: number, value: Value): void {
    const at = this.#bucketOf(key);
    this.#buckets[at] = { key, value, next: this.#buckets[at] };
  }

  #grow(): void {
    const entries = this.entries();
    this.#buckets = emptyBuckets(++this.#bits);
    for (const [key, value] of entries) this.#link(key, value);
  }
}

function emptyBuckets<Value>(bits: number): (Item<Value> | undefined)[] {
  return Array.from({ length: 1 << bits }, () => undefined);
}
