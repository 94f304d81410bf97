/** Refreshes the names in use shortly before they expire, so that their clients never wait. */
import type { Config } from "../config/schema.ts";
import { Query } from "../query/query.ts";
import type { Clock } from "../system/clock.ts";
import { EntryWord, keyOf } from "./entry.ts";
import { FAILURE_RECHECK_SECONDS, type Failures } from "./failures.ts";
import { refreshSubnet, type SubnetSettings } from "./scopes.ts";
import type { CacheStore } from "./store.ts";

/** An entry is due in the last tenth of its life, or its last three seconds if that is longer. */
const DUE_SHARE = 0.1;
const MIN_DUE_SECONDS = 3;
/** A cache of the default size is swept whole each time, in well under a millisecond. */
const BUCKETS_PER_SWEEP = 16_384;

type Settings = SubnetSettings &
  Pick<Config, "cache_prefetch_threshold" | "cache_prefetch_window" | "cache_prefetch_rate">;

export interface PrefetchParts {
  settings: Settings;
  store: CacheStore;
  failures: Failures;
  /** The upstream sets in use. A reload leaves the entries of others behind. */
  sets: ReadonlyMap<number, unknown>;
  /** Fetches and stores, unless that is already under way. */
  misses: { refresh(query: Query): boolean };
  clock: Clock;
}

export class Prefetcher {
  #bucket = 0;
  #second = 0;
  #allowance = 0;

  constructor(private readonly parts: PrefetchParts) {}

  maintain(): void {
    const { settings, store, clock } = this.parts;
    const now = clock.seconds();
    if (now !== this.#second) [this.#second, this.#allowance] = [now, settings.cache_prefetch_rate];
    const isDue = (storedAt: number, expiresAt: number): boolean =>
      now > storedAt && expiresAt - now <= Math.max(MIN_DUE_SECONDS, (expiresAt - storedAt) * DUE_SHARE);
    const demand = { hits: settings.cache_prefetch_threshold, seconds: settings.cache_prefetch_window, now, isDue };
    const refresh = (entry: Int32Array): void => this.#refresh(entry);

    // When the allowance runs out, the next sweep starts here, so that every name gets its turn.
    for (let left = Math.min(BUCKETS_PER_SWEEP, store.buckets); left > 0 && this.#allowance > 0; left--) {
      store.visitWanted(this.#bucket, demand, refresh);
      this.#bucket = (this.#bucket + 1) % store.buckets;
    }
  }

  #refresh(entry: Int32Array): void {
    const { failures, misses, sets, settings, store } = this.parts;
    if (this.#allowance === 0) return;
    const key = keyOf(entry);
    const scope = key.subnet;
    const subnet = scope && refreshSubnet(scope, key.isExact, settings);
    if (!sets.has(key.upstreamSet) || (scope !== undefined && subnet === undefined)) return;
    // The query is dated at the entry's expiry, so that the cached entry cannot answer it.
    const query = Query.withKey(key, Math.max(this.#second, entry[EntryWord.ExpiresAt]), subnet);
    if (failures.failedWithin(query.key.hash(store.seed), FAILURE_RECHECK_SECONDS)) return;
    if (misses.refresh(query)) this.#allowance--;
  }
}
