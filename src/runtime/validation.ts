/** Puts the validator in front of a worker's upstreams. */
import { SharedLinks } from "../cache/links.ts";
import { CacheStore } from "../cache/store.ts";
import { SignatureDates } from "../dnssec/dates.ts";
import { Pacer } from "../dnssec/pacer.ts";
import { Validator } from "../dnssec/validator.ts";
import type { Log } from "../observe/log.ts";
import type { Upstreams } from "../query/resolver.ts";
import type { Deadlines } from "../system/deadlines.ts";
import { withOwnDomains } from "./anchors.ts";
import type { WorkerSetup } from "./messages.ts";

export interface ValidatingParts {
  /** The worker's. */
  number: number;
  deadlines: Deadlines;
  log: Log;
}

export function validating(upstreams: Upstreams, { plan, shared }: WorkerSetup, parts: ValidatingParts): Upstreams {
  const { config, routing, anchors, zones } = plan;
  if (!config.dnssec.validate) return upstreams;
  const { number, deadlines, log } = parts;
  const { clock } = deadlines;
  const ownDomains = [...routing.forwarded.map(([domain]) => domain), ...zones.map(({ origin }) => origin)];
  const filtering = routing.servers.values().filter(({ filters }) => filters);
  return new Validator({
    upstreams,
    anchors: withOwnDomains(anchors, ownDomains),
    allowSha1: config.dnssec.allow_sha1,
    generalSets: routing.generalSets,
    filteringServers: new Set(filtering.map(({ name }) => name)),
    links: new SharedLinks(new CacheStore(shared.links, number), clock),
    dates: new SignatureDates(shared.signatureDates, clock, log),
    pacer: new Pacer(),
    deadlines,
    clock,
    log,
  });
}
