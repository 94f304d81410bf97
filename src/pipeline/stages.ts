/** The order of the stages, stated once. No stage knows its neighbours, and one that is not configured is left out. */
import type { Claims } from "../cache/claims.ts";
import { FailureMemory, type Failures } from "../cache/failures.ts";
import { CacheFill } from "../cache/fill.ts";
import { TtlPolicy } from "../cache/lifetime.ts";
import { CacheLookup } from "../cache/lookup.ts";
import { Merge } from "../cache/merge.ts";
import { ServeStale } from "../cache/stale.ts";
import type { CacheStore } from "../cache/store.ts";
import type { Config } from "../config/schema.ts";
import type { Log } from "../observe/log.ts";
import { Forwarding } from "../policy/forwarding.ts";
import { LoadLimit } from "../policy/load-limit.ts";
import type { Resolver, SlowResolver } from "../query/resolver.ts";
import { chain } from "../query/stage.ts";
import type { Clock } from "../system/clock.ts";
import type { Routing } from "../upstreams/routes.ts";
import { NameMap } from "../wire/name-map.ts";

export interface StageParts {
  config: Config;
  routing: Routing;
  /** This worker's share of `max_clients`. */
  capacity: number;
  store: CacheStore;
  handovers: CacheStore;
  claims: Claims;
  failures: Failures;
  upstreams: SlowResolver;
  clock: Clock;
  log: Log;
}

export interface Stages {
  resolver: Resolver;
  /** The cache's way of fetching and storing an answer. */
  fetch: SlowResolver;
}

export function buildStages(parts: StageParts): Stages {
  const { config, routing, capacity, store, failures, log } = parts;
  const excluded = new NameMap(config.cache_exclude.map((name) => [name, true] as const));
  const fill = { ...parts, excluded, ttls: new TtlPolicy(config), timeoutMs: config.timeout };
  const fetch = chain<SlowResolver>(
    [
      (next) => new Merge(store.seed, next),
      config.cache && ((next) => new CacheFill(fill, next)),
      // Inside the fill, so that a worker that waited for another learns of its failure.
      config.cache && ((next) => new FailureMemory(failures, config.cache_failure_ttl, next)),
    ],
    parts.upstreams,
  );
  const resolver = chain<Resolver>(
    [
      routing.forwarded.length > 0 && ((next) => new Forwarding(routing.forwarded, next)),
      config.cache && ((next) => new CacheLookup(store, next)),
      config.cache && config.cache_serve_stale > 0 && ((next) => new ServeStale(config, store, failures, next)),
    ],
    // After the cache, so that hits and stale answers still flow when misses are shed.
    new LoadLimit(capacity, log, fetch),
  );
  return { resolver, fetch };
}
