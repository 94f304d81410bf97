/** The cache's index: a hash table of fixed buckets that says where each entry is and how it has been used. */

const WAYS = 11;
/** A slot's words, from its hash. */
const LOCATION = 1;
const USAGE = 2;
const MARK = 3;
export const SLOT_WORDS = 4;
/** The version takes one slot's room, so a bucket is three processor cache lines. Slots fill from the front. */
const BUCKET_WORDS = (1 + WAYS) * SLOT_WORDS;
/** With eleven ways, about one entry in a thousand then finds its bucket full. */
const ENTRIES_PER_BUCKET = 4;

export const NO_SLOT = -1;
/** The location of an evicted entry. Its hash stays (S3-FIFO's ghost queue), so a returning name skips probation. */
export const GONE = 0;

/**
 * A usage word holds, from the low bits up: credits, of which a hit earns one and an eviction round costs one;
 * hits, for prefetching; and the second of the last use, which comes round again after 48 days.
 */
const MAX_CREDITS = 3;
const HITS_SHIFT = 2;
const MAX_HITS = 255;
const TIME_SHIFT = 10;

const creditsIn = (usage: number): number => usage & MAX_CREDITS;
const hitsIn = (usage: number): number => (usage >> HITS_SHIFT) & MAX_HITS;
const idleSeconds = (usage: number, now: number): number => (((now + 1) << TIME_SHIFT) - 1 - usage) >>> TIME_SHIFT;
const usageOf = (credits: number, hits: number, now: number): number =>
  (now << TIME_SHIFT) | (Math.min(hits, MAX_HITS) << HITS_SHIFT) | Math.min(credits, MAX_CREDITS);

const markAt = (location: number, mark: number): number => mark ^ (Math.imul(location, 0x2c1b3c6d) << 1);

/** A name is in demand after this many hits, with never more than `seconds` between them or since. */
export interface Demand {
  hits: number;
  seconds: number;
  now: number;
}

export class CacheIndex {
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

  get buckets(): number {
    return this.#bucketMask + 1;
  }

  /** A bucket's slots run from its first up to its end, in steps of `SLOT_WORDS`. */
  firstSlot(bucket: number): number {
    return bucket * BUCKET_WORDS + SLOT_WORDS;
  }

  endSlot(bucket: number): number {
    return (bucket + 1) * BUCKET_WORDS;
  }

  hashAt(slot: number): number {
    return this.#words[slot];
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
    for (let slot = Math.max(bucket, previous) + SLOT_WORDS; slot < bucket + BUCKET_WORDS; slot += SLOT_WORDS) {
      const found = this.#words[slot];
      if (found === hash) return slot;
      if (found === 0) break;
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
    this.#words[slot + MARK] = 0;
    Atomics.store(this.#words, slot + LOCATION, location);
  }

  /** A no-match mark is tied to the entry's location, so one that is written late does not hold for the slot's next entry. */
  setMark(slot: number, location: number, mark: number): void {
    this.#words[slot + MARK] = markAt(location, mark);
  }

  hasMark(slot: number, location: number, mark: number): boolean {
    return this.#words[slot + MARK] === markAt(location, mark);
  }

  /** Takes the least useful slot in the bucket for a new hash. */
  take(hash: number, now: number): number {
    const bucket = this.#bucket(hash);
    let victim = bucket + SLOT_WORDS;
    for (let slot = victim + SLOT_WORDS; slot < bucket + BUCKET_WORDS; slot += SLOT_WORDS) {
      if (this.#worth(slot, now) < this.#worth(victim, now)) victim = slot;
    }
    this.setLocation(victim, GONE);
    // A reader that has just matched the old key must not go on to read the new one's entry.
    this.advanceVersion(hash);
    this.#words[victim] = hash;
    this.#words[victim + USAGE] = usageOf(0, 0, now);
    return victim;
  }

  /** Readers race here without a lock. The worst outcome is a miscount. */
  noteHit(slot: number, now: number): void {
    const usage = this.#words[slot + USAGE];
    const next = usageOf(creditsIn(usage) + 1, hitsIn(usage) + 1, now);
    // A write would take the cache line away from the other cores.
    if (next !== usage) this.#words[slot + USAGE] = next;
  }

  /** Also resets the hits of a name that has been idle too long. */
  isInDemand(slot: number, { hits, seconds, now }: Demand): boolean {
    const usage = this.#words[slot + USAGE];
    if (hitsIn(usage) === 0 && hits > 0) return false;
    if (idleSeconds(usage, now) <= seconds) return hitsIn(usage) >= hits;
    this.#words[slot + USAGE] = usage & ~(MAX_HITS << HITS_SHIFT);
    return false;
  }

  spendCredit(slot: number): boolean {
    const usage = this.#words[slot + USAGE];
    if (creditsIn(usage) === 0) return false;
    this.#words[slot + USAGE] = usage - 1;
    return true;
  }

  /** Credits count first, then recency, so a name just evicted may outrank an old one that was never asked again. */
  #worth(slot: number, now: number): number {
    if (this.#words[slot] === 0) return -Infinity;
    const usage = this.#words[slot + USAGE];
    const recency = -idleSeconds(usage, now);
    return this.location(slot) === GONE ? recency - 0.5 : recency + creditsIn(usage) * 2 ** 32;
  }

  #bucket(hash: number): number {
    return ((hash >>> 1) & this.#bucketMask) * BUCKET_WORDS;
  }
}
