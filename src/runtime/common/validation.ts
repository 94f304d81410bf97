/** Puts the validator in front of a worker's upstreams. */
import { SharedLinks } from "../../cache/links.ts";
import { CacheStore } from "../../cache/store.ts";
import { SignatureDates } from "../../dnssec/dates.ts";
import { Flushes } from "../../dnssec/flushes.ts";
import { Pacer } from "../../dnssec/pacer.ts";
import { Ranges } from "../../dnssec/ranges/ranges.ts";
import type { ServerTraits } from "../../dnssec/rejections.ts";
import { Sentinel } from "../../dnssec/sentinel.ts";
import { Validator } from "../../dnssec/validator.ts";
import type { Watcher } from "../../dnssec/watcher.ts";
import type { Log } from "../../observe/log.ts";
import type { Upstreams } from "../../query/resolver.ts";
import type { Clock } from "../../system/clock.ts";
import type { Deadlines } from "../../system/deadlines.ts";
import type { Forwarder } from "../../upstreams/forwarder.ts";
import { NameMap } from "../../wire/name-map.ts";
import { Zones } from "../../zones/zones.ts";
import type { Plan } from "../main/plan/plan.ts";
import { withOwnDomains } from "./anchors.ts";
import type { WorkerSetup } from "./messages.ts";

export interface ValidatingParts {
  /** The worker's number. */
  number: number;
  deadlines: Deadlines;
  log: Log;
  watcher?: Watcher;
  /** Without it, no server is taken for one that strips signatures. */
  strips?: ServerTraits["strips"];
}

export function validating(
  forwarder: Forwarder,
  setup: Pick<WorkerSetup, "plan" | "shared" | "zones">,
  parts: ValidatingParts,
): Upstreams {
  const { config, anchors } = setup.plan;
  if (!config.dnssec.validate) return forwarder;
  const strips = (server: string): Promise<boolean> => forwarder.signatures.strips(server);
  return new Sentinel(anchors, validatorOf(forwarder, setup, { ...parts, strips }));
}

export function validatorOf(
  upstreams: Upstreams,
  { plan, shared, zones }: Pick<WorkerSetup, "plan" | "shared" | "zones">,
  parts: ValidatingParts,
): Validator {
  const { config, routing, anchors } = plan;
  const { number, deadlines, log } = parts;
  const { clock } = deadlines;
  const filtering = routing.servers.values().filter(({ filters }) => filters);
  return new Validator({
    upstreams,
    watcher: parts.watcher,
    anchors: withOwnDomains(anchors, new Zones(zones).all(), routing),
    allowSha1: config.dnssec.allow_sha1,
    generalSets: routing.generalSets,
    filteringServers: new Set(filtering.map(({ name }) => name)),
    strips: parts.strips ?? (() => Promise.resolve(false)),
    links: new SharedLinks(new CacheStore(shared.links, number), new Flushes(shared.flushes), clock),
    dates: new SignatureDates(shared.signatureDates, clock, log),
    ranges: rangesFor(plan, new Flushes(shared.flushes), clock),
    pacer: new Pacer(clock),
    deadlines,
    clock,
    log,
  });
}

/** NSEC ranges (RFC 8198) follow the settings of the cache. Every reload starts with none. */
function rangesFor({ config, routing }: Plan, flushes: Flushes, clock: Clock): Ranges | undefined {
  if (!config.cache || !config.dnssec.aggressive_nsec) return undefined;
  const excluded = new NameMap(config.cache_exclude.map((name) => [name, true] as const));
  return new Ranges({
    covers: (query) =>
      !query.forwarded &&
      routing.generalSets.has(query.key.upstreamSet) &&
      (excluded.isEmpty || !excluded.closest(query.labels)),
    maxSeconds: config.cache_neg_ttl || config.cache_neg_max_ttl,
    flushes,
    clock,
  });
}
