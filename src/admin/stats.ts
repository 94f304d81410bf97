/** One reading of everything that is counted. */
import { version } from "../../package.json";
import { type Counters, LAST_RCODE } from "../observe/counters.ts";
import { OUTCOMES, PROTOCOLS } from "../observe/outcomes.ts";
import { Security } from "../query/answer.ts";
import { Health } from "../upstreams/pool/health.ts";
import { Rcode } from "../wire/header.ts";
import type { Stats, UpstreamStats } from "./api.ts";
import type { Control } from "./control.ts";

/** It asks nothing of the workers, so it works when they are stuck. */
export type LocalStats = Omit<Stats, "tops">;

export function readStats(control: Control): LocalStats {
  const { counters, store, pauses } = control;
  const { config } = control.policy();
  const outcomes = Object.fromEntries(Object.entries(OUTCOMES).map(([name, source]) => [name, counters.total(source)]));
  return {
    version,
    uptimeSeconds: Math.floor(process.uptime()),
    status: control.status(),
    queries: Object.values(outcomes).reduce((sum, count) => sum + count),
    outcomes,
    protocols: Object.fromEntries(PROTOCOLS.map((protocol) => [protocol, counters.totalOver(protocol)])),
    rcodes: rcodesOf(counters),
    dnssec: config.dnssec.validate ? dnssecOf(counters) : null,
    latency: counters.latency,
    cache: {
      entries: store.countEntries(),
      capacity: config.cache ? config.cache_size : 0,
      hits: outcomes.cached + outcomes.stale,
      misses: outcomes.forwarded + outcomes.failed,
    },
    upstreams: Array.from(control.health(), ([name, memory]) => upstreamOf(name, new Health(memory))),
    pauses: pauses.current,
  };
}

function rcodesOf(counters: Counters): Record<string, number> {
  const counts: Record<string, number> = {};
  for (let rcode = 0; rcode <= LAST_RCODE; rcode++) {
    const name = Rcode[rcode]?.toUpperCase() ?? "OTHER";
    counts[name] = (counts[name] ?? 0) + counters.totalWith(rcode);
  }
  return counts;
}

function dnssecOf(counters: Counters): Stats["dnssec"] {
  return {
    secure: counters.totalValidated(Security.Secure),
    insecure: counters.totalValidated(Security.Insecure),
    bogus: counters.totalValidated(Security.Bogus),
  };
}

function upstreamOf(name: string, { down, measuredRtt, traffic }: Health): UpstreamStats {
  const { queries, failures, latency } = traffic;
  return { name, up: !down, queries, failures, rttMs: measuredRtt ?? null, latency };
}
