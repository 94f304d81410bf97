/** The cache's index: a hash table of fixed buckets that says where each entry is and how it has been used. */

const WAYS = 10;
/** A version word, then `WAYS` hashes, locations and usage words: two processor cache lines. */
const BUCKET_WORDS = 32;
const LOCATION = WAYS;
const USAGE = 2 * WAYS;
/** With ten ways, fewer than one entry in 300 then finds its bucket full. */
const ENTRIES_PER_BUCKET = 4;

export const NO_SLOT = -1;
/** The location of an entry that is gone. Its hash stays behind, so a name that returns is known as no one-off. */
export const GONE = 0;

/** A usage word: the second of the last use, then credits. A hit earns a credit and an eviction round costs one. */
const CREDIT_BITS = 2;
const MAX_CREDITS = (1 << CREDIT_BITS) - 1;

export class Slots {
  readonly #words: Int32Array;
  readonly #bucketMask: number;

  static allocate(entries: number): SharedArrayBuffer {
    const buckets = 2 ** Math.ceil(Math.log2(Math.max(1, entries / ENTRIES_PER_BUCKET)));
    return new SharedArrayBuffer(buckets * BUCKET_WORDS * Int32Array.BYTES_PER_ELEMENT);
  }

  constructor(memory: SharedArrayBuffer) {
    this.#words = new Int32Array(memory);
    this.#bucketMask = this.#words.length / BUCKET_WORDS - 1;
  }

  /** Changes before the memory of any entry in this hash's bucket is reused. */
  version(hash: number): number {
    return Atomics.load(this.#words, this.#bucket(hash));
  }

  advanceVersion(hash: number): void {
    Atomics.add(this.#words, this.#bucket(hash), 1);
  }

  /** The first slot with this hash, or the next one after `previous`: two keys can have the same hash. */
  find(hash: number, previous: number = NO_SLOT): number {
    const bucket = this.#bucket(hash);
    for (let slot = Math.max(bucket, previous) + 1; slot <= bucket + WAYS; slot++) {
      if (this.#words[slot] === hash) return slot;
    }
    return NO_SLOT;
  }

  /** The slot that points to the entry at `location`, unless that entry has been replaced. */
  pointingTo(hash: number, location: number): number {
    let slot = this.find(hash);
    while (slot !== NO_SLOT && this.location(slot) !== location) slot = this.find(hash, slot);
    return slot;
  }

  location(slot: number): number {
    return slot === NO_SLOT ? GONE : this.#words[slot + LOCATION];
  }

  setLocation(slot: number, location: number): void {
    Atomics.store(this.#words, slot + LOCATION, location);
  }

  /** Takes the least useful slot in the bucket for a new hash. */
  take(hash: number, now: number): number {
    const bucket = this.#bucket(hash);
    let victim = bucket + 1;
    for (let slot = victim + 1; slot <= bucket + WAYS; slot++) {
      if (this.#worth(slot, now) < this.#worth(victim, now)) victim = slot;
    }
    this.setLocation(victim, GONE);
    this.#words[victim] = hash;
    this.#words[victim + USAGE] = now << CREDIT_BITS;
    return victim;
  }

  /** Readers race here without a lock. The worst outcome is a miscount. */
  noteHit(slot: number, now: number): void {
    const usage = this.#words[slot + USAGE];
    const next = (now << CREDIT_BITS) | Math.min((usage & MAX_CREDITS) + 1, MAX_CREDITS);
    // A write would take the cache line away from the other cores.
    if (next !== usage) this.#words[slot + USAGE] = next;
  }

  spendCredit(slot: number): boolean {
    const usage = this.#words[slot + USAGE];
    if ((usage & MAX_CREDITS) === 0) return false;
    this.#words[slot + USAGE] = usage - 1;
    return true;
  }

  /** Credits count first, then recency: a name that has just left may be worth more than an old one never asked again. */
  #worth(slot: number, now: number): number {
    if (this.#words[slot] === 0) return -Infinity;
    const usage = this.#words[slot + USAGE];
    const recency = (usage >>> CREDIT_BITS) - now;
    return this.location(slot) === GONE ? recency - 0.5 : recency + (usage & MAX_CREDITS) * 2 ** 32;
  }

  #bucket(hash: number): number {
    return ((hash >>> 1) & this.#bucketMask) * BUCKET_WORDS;
  }
}
