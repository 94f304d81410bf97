/** The order of the stages, stated once. No stage knows its neighbours, and one that is not configured is left out. */
import type { Claims } from "../cache/claims.ts";
import { CacheFill } from "../cache/fill.ts";
import { TtlPolicy } from "../cache/lifetime.ts";
import { CacheLookup } from "../cache/lookup.ts";
import { Merge } from "../cache/merge.ts";
import type { CacheStore } from "../cache/store.ts";
import type { Config } from "../config/schema.ts";
import type { Log } from "../observe/log.ts";
import { LoadLimit } from "../policy/load-limit.ts";
import type { Resolver, SlowResolver } from "../query/resolver.ts";
import type { Clock } from "../system/clock.ts";

export interface StageParts {
  config: Config;
  /** This worker's share of `max_clients`. */
  capacity: number;
  store: CacheStore;
  claims: Claims;
  upstreams: SlowResolver;
  clock: Clock;
  log: Log;
}

type Stage<Kind extends Resolver> = false | ((next: Kind) => Kind);

function chain<Kind extends Resolver>(stages: Stage<Kind>[], last: Kind): Kind {
  return stages.reduceRight((next, stage) => (stage ? stage(next) : next), last);
}

export function buildStages({ config, capacity, store, claims, upstreams, clock, log }: StageParts): Resolver {
  const fill = { store, claims, clock, ttls: new TtlPolicy(config), timeoutMs: config.timeout };
  const fetch = chain<SlowResolver>(
    [(next) => new Merge(store.seed, next), config.cache && ((next) => new CacheFill(fill, next))],
    upstreams,
  );
  return chain<Resolver>(
    [config.cache && ((next) => new CacheLookup(store, next))],
    // After the cache, so that hits still flow when misses are shed.
    new LoadLimit(capacity, log, fetch),
  );
}
