/**
 * The cache that all threads share. Entries lie in two rings and never change; readers take no lock.
 *
 * Eviction is S3-FIFO. Once the main ring is full, a new name must earn a hit in the small probation ring, or come
 * back soon after leaving it, to get in. A scan of one-off names therefore churns the probation ring alone.
 */
import { type Answer, NO_ENTRY } from "../query/answer.ts";
import { type HashSeed, type QueryKey, randomSeed } from "../query/key.ts";
import { copyWords } from "../query/packet.ts";
import type { Query } from "../query/query.ts";
import { Lock } from "../system/lock.ts";
import { draftEntry, EntryWord, hasKey, keyOf, MAX_ENTRY_WORDS, readEntry } from "./entry.ts";
import { NO_ROOM, EntryRing, RING_HEADER_WORDS } from "./ring.ts";
import { type Demand, GONE, NO_SLOT, SLOT_WORDS, CacheIndex } from "./hash-index.ts";

/** What `cache_size` allows for each entry: 256 bytes, enough for an alias and a few addresses. */
const ORDINARY_ENTRY_WORDS = 64;
const PROBATION_SHARE = 0.1;
/** Wherever an empty ring's cursors stand, the largest entry fits before or after them. */
const MIN_RING_WORDS = RING_HEADER_WORDS + 2 * (MAX_ENTRY_WORDS + 1);
/** How many used entries one insertion may move out of eviction's way, which keeps it constant-time. */
const MAX_REINSERTIONS = 32;
const READ_ATTEMPTS = 3;
/** All the buckets of a cache of the default size. */
const COUNTED_BUCKETS = 16_384;

/** A stack of entries waiting to be reinserted. Making room for one may evict others that must be reinserted too. */
const moving = new Int32Array(2 * MAX_ENTRY_WORDS);

export interface CacheMemory {
  seed: HashSeed;
  lock: SharedArrayBuffer;
  slots: SharedArrayBuffer;
  entries: SharedArrayBuffer;
  probationWords: number;
}

export interface Wanted extends Demand {
  isDue: (storedAt: number, expiresAt: number) => boolean;
}

export class CacheStore {
  readonly seed: HashSeed;
  readonly #owner: number;
  readonly #lock: Lock;
  readonly #slots: CacheIndex;
  readonly #words: Int32Array;
  readonly #probation: EntryRing;
  readonly #main: EntryRing;
  #reinsertionsLeft = 0;
  #movingWords = 0;

  /** The kernel backs these pages only as they are written. */
  static allocate(entries: number): CacheMemory {
    const mainWords = Math.max(MIN_RING_WORDS, entries * ORDINARY_ENTRY_WORDS);
    const probationWords = Math.max(MIN_RING_WORDS, Math.floor(mainWords * PROBATION_SHARE));
    return {
      seed: randomSeed(),
      lock: Lock.allocate(),
      slots: CacheIndex.allocate(entries),
      entries: new SharedArrayBuffer((probationWords + mainWords) * Int32Array.BYTES_PER_ELEMENT),
      probationWords,
    };
  }

  /** `owner` is this thread's number, from 1. */
  constructor(memory: CacheMemory, owner: number) {
    this.seed = memory.seed;
    this.#owner = owner;
    this.#lock = new Lock(memory.lock);
    this.#slots = new CacheIndex(memory.slots);
    this.#words = new Int32Array(memory.entries);
    this.#probation = new EntryRing(this.#words, 0, memory.probationWords);
    this.#main = new EntryRing(this.#words, memory.probationWords, this.#words.length - memory.probationWords);
  }

  /** A fresh answer for a client. It counts as a use of the name even if the entry has expired. */
  get(query: Query): Answer | undefined {
    return this.#read(query, 0, true);
  }

  /** An answer that expired at most `staleSeconds` ago. It does not count as a use. */
  peek(query: Query, staleSeconds: number = 0): Answer | undefined {
    return this.#read(query, staleSeconds, false);
  }

  /** When the entry for this key expires, or `-Infinity`. It is a hint: the entry may be gone a moment later. */
  expiryOf(key: QueryKey): number {
    const at = this.#slots.location(this.#find(key, key.hash(this.seed)));
    return at === GONE ? -Infinity : this.#words[at + EntryWord.ExpiresAt];
  }

  /** Marks a hit's entry with an odd number in place of its last, unless the entry has been replaced. */
  setMark(key: QueryKey, entry: number, mark: number): void {
    const slot = this.#slots.pointingTo(key.hash(this.seed), entry);
    if (slot !== NO_SLOT) this.#slots.setMark(slot, entry, mark);
  }

  /** The key's entry if it bears this mark, or else `NO_ENTRY`. */
  markedEntry(key: QueryKey, mark: number): number {
    const hash = key.hash(this.seed);
    const version = this.#slots.version(hash);
    const slot = this.#find(key, hash);
    const at = this.#slots.location(slot);
    return at !== GONE && this.#slots.hasMark(slot, at, mark) && this.#slots.version(hash) === version ? at : NO_ENTRY;
  }

  put(key: QueryKey, answer: Answer, seconds: number, now: number): void {
    this.insert(draftEntry(key, answer, seconds, now), now, key);
  }

  /** Stores nothing if another thread holds the lock for too long. */
  insert(entry: Int32Array, now: number, key: QueryKey = keyOf(entry)): void {
    const hash = (entry[EntryWord.Hash] = key.hash(this.seed));
    if (!this.#lock.acquire(this.#owner)) return;
    try {
      const current = this.#find(key, hash);
      const known = current === NO_SLOT ? this.#slots.pointingTo(hash, GONE) : current;
      const admitted = known !== NO_SLOT || this.#main.vacancy(entry[EntryWord.Size]) !== NO_ROOM;
      this.#reinsertionsLeft = MAX_REINSERTIONS;
      this.#movingWords = 0;
      const at = this.#append(admitted ? this.#main : this.#probation, entry, 0);
      this.#slots.setLocation(known === NO_SLOT ? this.#slots.take(hash, now) : known, at);
    } finally {
      this.#lock.release(this.#owner);
    }
  }

  delete(key: QueryKey): void {
    const hash = key.hash(this.seed);
    if (this.#find(key, hash) === NO_SLOT || !this.#lock.acquire(this.#owner)) return;
    try {
      const slot = this.#find(key, hash);
      if (slot !== NO_SLOT) this.#slots.setLocation(slot, GONE);
    } finally {
      this.#lock.release(this.#owner);
    }
  }

  get buckets(): number {
    return this.#slots.buckets;
  }

  /** Expired entries count too. Hashing fills buckets evenly, so a large cache is estimated from its first buckets. */
  countEntries(): number {
    const counted = Math.min(this.buckets, COUNTED_BUCKETS);
    let count = 0;
    for (let bucket = 0; bucket < counted; bucket++) {
      for (let slot = this.#slots.firstSlot(bucket); slot < this.#slots.endSlot(bucket); slot += SLOT_WORDS) {
        if (this.#slots.location(slot) !== GONE) count++;
      }
    }
    return (count * this.buckets) / counted;
  }

  /** A copy of each entry. */
  *entries(): Generator<Int32Array> {
    for (let bucket = 0; bucket < this.buckets; bucket++) {
      for (let slot = this.#slots.firstSlot(bucket); slot < this.#slots.endSlot(bucket); slot += SLOT_WORDS) {
        const entry = this.#copy(slot);
        if (entry !== undefined) yield entry;
      }
    }
  }

  /** Calls `visit` with a copy of each entry in a bucket that is in demand and due. */
  visitWanted(bucket: number, wanted: Wanted, visit: (entry: Int32Array) => void): void {
    for (let slot = this.#slots.firstSlot(bucket); slot < this.#slots.endSlot(bucket); slot += SLOT_WORDS) {
      if (this.#slots.hashAt(slot) === 0) return;
      const at = this.#slots.location(slot);
      if (at === GONE || !this.#slots.isInDemand(slot, wanted)) continue;
      const due = wanted.isDue(this.#words[at + EntryWord.StoredAt], this.#words[at + EntryWord.ExpiresAt]);
      const entry = due ? this.#copy(slot) : undefined;
      if (entry !== undefined) visit(entry);
    }
  }

  #read(query: Query, staleSeconds: number, counts: boolean): Answer | undefined {
    const hash = query.key.hash(this.seed);
    for (let attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
      const version = this.#slots.version(hash);
      const slot = this.#find(query.key, hash);
      const at = this.#slots.location(slot);
      if (at === GONE) return undefined;
      const usable = query.now - staleSeconds < this.#words[at + EntryWord.ExpiresAt];
      const answer = usable ? readEntry(this.#words, at, query) : undefined;
      if (this.#slots.version(hash) !== version) continue;
      if (counts) this.#slots.noteHit(slot, query.now);
      if (counts && answer !== undefined) answer.entry = at;
      return answer;
    }
    return undefined;
  }

  #copy(slot: number): Int32Array | undefined {
    const hash = this.#slots.hashAt(slot);
    if (hash === 0) return undefined;
    const version = this.#slots.version(hash);
    const at = this.#slots.location(slot);
    if (at === GONE) return undefined;
    const entry = this.#words.slice(at, at + Math.min(this.#words[at + EntryWord.Size] >>> 0, MAX_ENTRY_WORDS));
    return this.#slots.version(hash) === version ? entry : undefined;
  }

  #find(key: QueryKey, hash: number): number {
    for (let slot = this.#slots.find(hash); slot !== NO_SLOT; slot = this.#slots.find(hash, slot)) {
      const at = this.#slots.location(slot);
      if (at !== GONE && hasKey(this.#words, at, key)) return slot;
    }
    return NO_SLOT;
  }

  /** Copies the entry at `fromAt` into a ring. */
  #append(ring: EntryRing, from: Int32Array, fromAt: number): number {
    const size = from[fromAt + EntryWord.Size];
    while (ring.vacancy(size) === NO_ROOM) this.#evictOldest(ring);
    const at = ring.vacancy(size);
    copyWords(from, fromAt, this.#words, at, size);
    ring.push(at);
    return at;
  }

  /** Unlinks, advances the version, and only then frees. In this order, a thread can die after any step. */
  #evictOldest(ring: EntryRing): void {
    const at = ring.oldest();
    const hash = this.#words[at + EntryWord.Hash];
    const slot = this.#slots.pointingTo(hash, at);
    const current = slot !== NO_SLOT;
    const size = this.#words[at + EntryWord.Size];
    const movingAt = this.#movingWords;
    const fits = movingAt + size <= moving.length;
    const reinserts = current && fits && this.#slots.spendCredit(slot) && this.#reinsertionsLeft-- > 0;
    if (reinserts) copyWords(this.#words, at, moving, movingAt, size);
    if (current) this.#slots.setLocation(slot, GONE);
    this.#slots.advanceVersion(hash);
    ring.dropOldest();
    if (!reinserts) return;
    this.#movingWords += size;
    this.#slots.setLocation(slot, this.#append(this.#main, moving, movingAt));
    this.#movingWords = movingAt;
  }
}
