/** The order of the stages, stated once. No stage knows its neighbours, and one that is not configured is left out. */
import type { Claims } from "../cache/claims.ts";
import type { Failures } from "../cache/failures.ts";
import { CachePolicy } from "../cache/policy.ts";
import { CacheLookup } from "../cache/lookup.ts";
import type { CacheStore } from "../cache/store.ts";
import type { Config } from "../config/schema.ts";
import type { Log } from "../observe/log.ts";
import { MinimalAny } from "../policy/filters/minimal-any.ts";
import type { Group } from "../clients/groups.ts";
import type { OverridesInForce } from "../policy/blocking/override-rules.ts";
import type { PausedGroups } from "../policy/blocking/pauses.ts";
import { blockingStage } from "../policy/blocking/stage.ts";
import { ClientSubnet, sendsSubnets, SubnetEcho } from "../policy/client-subnet.ts";
import type { KnownDevices } from "../policy/devices/known.ts";
import { answerFilterStages, dns64Stages, typeFilterStage } from "../policy/filters/stages.ts";
import type { CompiledLists, Match } from "../policy/lists/types.ts";
import { LoadLimit } from "../clients/load-limit.ts";
import type { LocalNames } from "../policy/local/load.ts";
import { ownNames, parentsStage } from "../policy/local/parents.ts";
import { hasPublicParent } from "../policy/local/reserved-domains.ts";
import { localStages } from "../policy/local/stages.ts";
import { pluginStages } from "../policy/plugins/stages.ts";
import type { Plugins } from "../policy/plugins/start.ts";
import { routingStage } from "../policy/routing.ts";
import type { Rule } from "../policy/rules/load.ts";
import { rulesStage } from "../policy/rules/stage.ts";
import { safeSearchStage } from "../policy/safe-search.ts";
import type { Query } from "../query/query.ts";
import { failure } from "../query/replies.ts";
import type { Resolver, Upstreams } from "../query/resolver.ts";
import { chain } from "../query/stage.ts";
import type { Clock } from "../system/clock.ts";
import type { Deadlines } from "../system/deadlines.ts";
import type { Routing } from "../upstreams/routes.ts";
import { ErrorCode } from "../wire/edns.ts";
import { zoneStage } from "../zones/stage.ts";
import type { TsigKey } from "../zones/updates/keys.ts";
import type { Zones } from "../zones/zones.ts";
import { Misses } from "./miss.ts";

/** How many times over a stage may ask about another name on a query's behalf. */
const MAX_DEPTH = 12;
const TOO_DEEP = { code: ErrorCode.Other, text: "too many aliases" };

/** What the configuration's files hold, read and compiled. */
export interface Policy {
  /** Random, and new with each loading. */
  generation: number;
  config: Config;
  routing: Routing;
  groups: Group[];
  lists: CompiledLists | undefined;
  localNames: LocalNames;
  rules: Rule[];
  keys: TsigKey[];
}

export interface CacheParts {
  store: CacheStore;
  handovers: CacheStore;
  claims: Claims;
  failures: Failures;
}

export interface StageParts extends CacheParts {
  /** This worker's share of `max_clients`. */
  capacity: number;
  upstreams: Upstreams;
  deadlines: Deadlines;
  zones: Zones;
  devices?: KnownDevices;
  paused: PausedGroups;
  overrides?: OverridesInForce;
  /** Given each entry that is stored from an upstream's answer. */
  onStored?: (entry: Int32Array) => void;
  plugins: Plugins;
  onMatch?: (query: Query, match: Match, via: string | undefined) => void;
  onBlock?: (list: string) => void;
  clock: Clock;
  log: Log;
}

export interface Stages {
  resolver: Resolver;
  /** The last of them. */
  misses: Misses;
}

export function buildStages(policy: Policy, parts: StageParts): Stages {
  const { config, routing, groups, lists, localNames, rules, generation } = policy;
  const { capacity, store, clock, log } = parts;
  const restart: Resolver = {
    resolve: (query) => (query.depth > MAX_DEPTH ? failure(query, TOO_DEEP) : resolver.resolve(query)),
  };
  const context = { config, restart, clock, log };
  const dns64 = dns64Stages(context, parts.deadlines);
  const misses = new Misses({
    ...parts,
    config,
    limit: new LoadLimit({ capacity, routed: routing.sets.size > 1, seed: store.seed, log }),
    cachePolicy: new CachePolicy(config, [routing.defaultSet, ...groups.map((group) => group.upstreamSet)], parts),
    claims: config.workers > 1 ? parts.claims : undefined,
  });
  const resolver = chain<Resolver>(
    [
      sendsSubnets(config) && ((next) => new SubnetEcho(next)),
      // Early, since a name with a route of its own passes the guards against special-use and private answers.
      routingStage(groups, routing.forwarded),
      rulesStage(context, rules, groups),
      ...pluginStages(context, parts.plugins, groups),
      parentsStage(ownNames(policy, parts.zones)),
      zoneStage(parts.zones, restart, config, hasPublicParent),
      ...localStages(context, localNames, dns64.names, parts.devices),
      typeFilterStage(context),
      // Before the cache, so that a new rule beats an old answer. On the way back it checks aliases and addresses.
      blockingStage(context, groups, lists, { ...parts, generation }),
      // After blocking, so that a list still wins.
      safeSearchStage(context, groups),
      // After local names, which have their own answers to ANY, and after blocking.
      config.minimal_any && ((next) => new MinimalAny(next)),
      // Outside the rebinding guard, since the operator's own prefix may be a private one.
      dns64.answers,
      ...answerFilterStages(context),
      sendsSubnets(config) && ((next) => new ClientSubnet(config, store, next)),
      config.cache && ((next) => new CacheLookup(store, next)),
    ],
    misses,
  );
  return { resolver, misses };
}
