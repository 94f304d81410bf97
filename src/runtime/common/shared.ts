/** The memory that all threads share. */
import { Claims } from "../../cache/claims.ts";
import { Failures } from "../../cache/failures.ts";
import { type CacheMemory, CacheStore } from "../../cache/store.ts";
import { type AbuseMemory, allocateAbuseMemory } from "../../clients/abuse/memory.ts";
import { SignatureDates } from "../../dnssec/dates.ts";
import { Flushes } from "../../dnssec/flushes.ts";
import { Counters } from "../../observe/counters.ts";
import { listBlocksFor, type ListBlocksMemory } from "../../observe/list-blocks.ts";
import { allocateLogs, type LogMemory } from "../../observe/logs/memory.ts";
import { recentFor, type RecentMemory } from "../../observe/recent/recent.ts";
import type { CacheParts } from "../../pipeline/stages.ts";
import { OVERRIDE_LISTS } from "../../policy/blocking/override-rules.ts";
import type { Clock } from "../../system/clock.ts";
import { Heartbeat } from "../../system/heartbeat.ts";
import { Lock } from "../../system/lock.ts";
import { Health } from "../../upstreams/pool/health.ts";
import type { Plan } from "../main/plan/plan.ts";

const HANDOVER_ENTRIES = 1024;
/** The chain of trust has about one link for every few cached answers, and is kept even without a cache. */
const LINKS_PER_ANSWER = 0.5;
const MIN_LINKS = 16_384;

export interface Shared {
  clock: SharedArrayBuffer;
  cache: CacheMemory;
  handovers: CacheMemory;
  links: CacheMemory;
  signatureDates: SharedArrayBuffer;
  flushes: SharedArrayBuffer;
  claims: SharedArrayBuffer;
  failures: SharedArrayBuffer;
  abuse: AbuseMemory;
  logs: LogMemory;
  recent: RecentMemory | undefined;
  counters: SharedArrayBuffer;
  blocks: ListBlocksMemory;
  /** One for each worker. */
  heartbeats: SharedArrayBuffer[];
  health: Map<string, SharedArrayBuffer>;
}

export function allocateShared(plan: Plan, clock: Clock): Shared {
  const { config, routing } = plan;
  return {
    clock: clock.memory,
    cache: CacheStore.allocate(config.cache_size),
    handovers: CacheStore.allocate(HANDOVER_ENTRIES),
    links: CacheStore.allocate(Math.max(MIN_LINKS, Math.ceil(config.cache_size * LINKS_PER_ANSWER))),
    signatureDates: SignatureDates.allocate(),
    flushes: Flushes.allocate(),
    claims: Claims.allocate(),
    failures: Failures.allocate(),
    abuse: allocateAbuseMemory(),
    logs: allocateLogs(config.workers),
    recent: recentFor(config),
    counters: Counters.allocate(config.workers),
    blocks: blocksFor(plan),
    heartbeats: Array.from({ length: config.workers }, () => Heartbeat.allocate()),
    health: new Map(routing.servers.keys().map((name) => [name, Health.allocate()])),
  };
}

export function blocksFor({ config, listSpecs }: Plan, before?: ListBlocksMemory): ListBlocksMemory {
  const lists = listSpecs.filter(({ action }) => action === "block").map(({ name }) => name);
  return listBlocksFor([...lists, OVERRIDE_LISTS.block], config.workers, before);
}

/** A server that a reload leaves as it was keeps its record. */
export function healthFor(plan: Plan, before: Plan, health: Shared["health"]): Shared["health"] {
  const kept = (name: string): boolean =>
    Bun.deepEquals(plan.routing.servers.get(name), before.routing.servers.get(name));
  return new Map(
    plan.routing.servers.keys().map((name) => [name, (kept(name) && health.get(name)) || Health.allocate()]),
  );
}

/** Frees the locks and claims that a worker held when it died. */
export function releaseLocks(shared: Shared, worker: number): void {
  for (const { lock } of [shared.cache, shared.handovers, shared.links]) new Lock(lock).release(worker);
  new Claims(shared.claims, worker).releaseAll();
}

/** One thread's handles on the cache. */
export function cachePartsOf(shared: Shared, thread: number, clock: Clock): CacheParts {
  return {
    store: new CacheStore(shared.cache, thread),
    handovers: new CacheStore(shared.handovers, thread),
    claims: new Claims(shared.claims, thread),
    failures: new Failures(shared.failures, clock),
  };
}
