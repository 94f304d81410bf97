const BUCKETS = 256;

type Buckets<Value> = ReadonlyMap<number, ReadonlyMap<string, Value>>;

/** A map that is never altered. Its versions share what they have in common, so making or comparing one is cheap. */
export class VersionedMap<Value> {
  constructor(private readonly buckets: Buckets<Value> = new Map()) {}

  get(key: string): Value | undefined {
    return this.buckets.get(bucketOf(key))?.get(key);
  }

  /** `undefined` removes a key. */
  with(changes: Iterable<[string, Value | undefined]>): VersionedMap<Value> {
    const copies = new Map<number, Map<string, Value>>();
    for (const [key, value] of changes) {
      const copy = copies.getOrInsertComputed(bucketOf(key), (bucket) => new Map(this.buckets.get(bucket)));
      if (value === undefined) copy.delete(key);
      else copy.set(key, value);
    }
    const buckets = new Map(this.buckets);
    for (const [bucket, copy] of copies) buckets.set(bucket, copy);
    return new VersionedMap(buckets);
  }

  *values(): Generator<Value> {
    for (const bucket of this.buckets.values()) yield* bucket.values();
  }

  /** The value before and now, of each key for which they are not the same one. */
  *since(earlier: VersionedMap<Value>): Generator<[Value | undefined, Value | undefined]> {
    for (let bucket = 0; bucket < BUCKETS; bucket++) {
      const [before, now] = [earlier.buckets.get(bucket), this.buckets.get(bucket)];
      if (before === now) continue;
      for (const [key, value] of before ?? []) if (!now?.has(key)) yield [value, undefined];
      for (const [key, value] of now ?? []) if (before?.get(key) !== value) yield [before?.get(key), value];
    }
  }
}

function bucketOf(key: string): number {
  return Bun.hash.xxHash32(key) % BUCKETS;
}
