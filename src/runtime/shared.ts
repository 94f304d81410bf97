/** The memory that all threads share. */
import { Claims } from "../cache/claims.ts";
import { type CacheMemory, CacheStore } from "../cache/store.ts";
import { Counters } from "../observe/counters.ts";
import type { Clock } from "../system/clock.ts";
import { Lock } from "../system/lock.ts";
import { Health } from "../upstreams/pool/health.ts";
import type { Plan } from "./plan.ts";

export interface Shared {
  clock: SharedArrayBuffer;
  cache: CacheMemory;
  claims: SharedArrayBuffer;
  counters: SharedArrayBuffer;
  health: Map<string, SharedArrayBuffer>;
}

export function allocateShared({ config, servers }: Plan, clock: Clock): Shared {
  return {
    clock: clock.memory,
    cache: CacheStore.allocate(config.cache_size),
    claims: Claims.allocate(),
    counters: Counters.allocate(config.workers),
    health: new Map(servers.map(({ name }) => [name, Health.allocate()])),
  };
}

/** Frees whatever a worker held when it died. */
export function releaseHoldings(shared: Shared, worker: number): void {
  new Lock(shared.cache.lock).release(worker);
  new Claims(shared.claims, worker).releaseAll();
}
