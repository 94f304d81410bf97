/**
 * The cache that all threads share. Entries lie in two rings and never change; readers take no lock.
 *
 * Eviction is S3-FIFO. Once the main ring is full, a new name must earn a hit in the small probation ring, or come
 * back soon after leaving it, to get in. A scan of one-off names therefore churns the probation ring alone.
 */
import type { Answer } from "../query/answer.ts";
import type { QueryKey } from "../query/key.ts";
import type { Query } from "../query/query.ts";
import { Lock } from "../system/lock.ts";
import { type Cacheable, encodeEntry, Entry, hasKey, MAX_ENTRY_WORDS, readEntry } from "./entry.ts";
import { NO_ROOM, Ring, RING_HEADER_WORDS } from "./ring.ts";
import { GONE, NO_SLOT, Slots } from "./slots.ts";

/** What `cache_size` allows for each entry: 256 bytes, enough for an alias and a few addresses. */
const ORDINARY_ENTRY_WORDS = 64;
const PROBATION_SHARE = 0.1;
/** Wherever an empty ring's cursors stand, the largest entry fits before or after them. */
const MIN_RING_WORDS = RING_HEADER_WORDS + 2 * (MAX_ENTRY_WORDS + 1);
/** How many used entries one insertion may move out of eviction's way, which keeps it constant-time. */
const MAX_REPRIEVES = 32;
const READ_ATTEMPTS = 3;

export interface CacheMemory {
  seed: number;
  lock: SharedArrayBuffer;
  slots: SharedArrayBuffer;
  entries: SharedArrayBuffer;
  probationWords: number;
}

export class CacheStore {
  readonly seed: number;
  readonly #owner: number;
  readonly #lock: Lock;
  readonly #slots: Slots;
  readonly #words: Int32Array;
  readonly #probation: Ring;
  readonly #main: Ring;
  #reprieves = 0;

  /** The kernel backs these pages only as they are written. */
  static allocate(entries: number): CacheMemory {
    const mainWords = Math.max(MIN_RING_WORDS, entries * ORDINARY_ENTRY_WORDS);
    const probationWords = Math.max(MIN_RING_WORDS, Math.floor(mainWords * PROBATION_SHARE));
    return {
      seed: crypto.getRandomValues(new Int32Array(1))[0],
      lock: Lock.allocate(),
      slots: Slots.allocate(entries),
      entries: new SharedArrayBuffer((probationWords + mainWords) * Int32Array.BYTES_PER_ELEMENT),
      probationWords,
    };
  }

  /** `owner` is this thread's number, from 1. */
  constructor(memory: CacheMemory, owner: number) {
    this.seed = memory.seed;
    this.#owner = owner;
    this.#lock = new Lock(memory.lock);
    this.#slots = new Slots(memory.slots);
    this.#words = new Int32Array(memory.entries);
    this.#probation = new Ring(this.#words, 0, memory.probationWords);
    this.#main = new Ring(this.#words, memory.probationWords, this.#words.length - memory.probationWords);
  }

  get(query: Query): Answer | undefined {
    const hash = query.key.hash(this.seed);
    for (let attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
      const version = this.#slots.version(hash);
      const slot = this.#find(query.key, hash);
      const at = this.#slots.location(slot);
      if (at === GONE) return undefined;
      const answer = query.now < this.#words[at + Entry.ExpiresAt] ? readEntry(this.#words, at, query) : undefined;
      if (this.#slots.version(hash) !== version) continue;
      if (answer !== undefined) this.#slots.noteHit(slot, query.now);
      return answer;
    }
    return undefined;
  }

  /** Stores nothing if another thread holds the lock for too long. */
  put(key: QueryKey, cacheable: Cacheable, now: number): void {
    const entry = encodeEntry(key, cacheable, now);
    const hash = (entry[Entry.Hash] = key.hash(this.seed));
    if (!this.#lock.acquire(this.#owner)) return;
    try {
      const current = this.#find(key, hash);
      const known = current === NO_SLOT ? this.#slots.pointingTo(hash, GONE) : current;
      const admitted = known !== NO_SLOT || this.#main.vacancy(entry.length) !== NO_ROOM;
      this.#reprieves = MAX_REPRIEVES;
      const at = this.#append(admitted ? this.#main : this.#probation, entry);
      this.#slots.setLocation(known === NO_SLOT ? this.#slots.take(hash, now) : known, at);
    } finally {
      this.#lock.release(this.#owner);
    }
  }

  #find(key: QueryKey, hash: number): number {
    for (let slot = this.#slots.find(hash); slot !== NO_SLOT; slot = this.#slots.find(hash, slot)) {
      const at = this.#slots.location(slot);
      if (at !== GONE && hasKey(this.#words, at, key)) return slot;
    }
    return NO_SLOT;
  }

  #append(ring: Ring, entry: Int32Array): number {
    while (ring.vacancy(entry.length) === NO_ROOM) this.#evictOldest(ring);
    const at = ring.vacancy(entry.length);
    this.#words.set(entry, at);
    ring.push(at);
    return at;
  }

  /** Unlinks, warns readers, and only then frees: in this order a thread can die after any step. */
  #evictOldest(ring: Ring): void {
    const at = ring.oldest();
    const hash = this.#words[at + Entry.Hash];
    const slot = this.#slots.pointingTo(hash, at);
    const current = slot !== NO_SLOT;
    const reprieved = current && this.#slots.spendCredit(slot) && this.#reprieves-- > 0;
    const moving = reprieved ? this.#words.slice(at, at + this.#words[at + Entry.Size]) : undefined;
    if (current) this.#slots.setLocation(slot, GONE);
    this.#slots.advanceVersion(hash);
    ring.dropOldest();
    if (moving !== undefined) this.#slots.setLocation(slot, this.#append(this.#main, moving));
  }
}
