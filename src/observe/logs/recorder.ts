/** A worker's part in the logs: it copies a few words into its ring, and the log thread does the rest. */
import type { Config } from "../../config/schema.ts";
import { type Answer, Source } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import type { Clock } from "../../system/clock.ts";
import { Rcode, rcodeOf } from "../../wire/header.ts";
import type { Observer } from "../observer.ts";
import { DroppedLines, type LogMemory } from "./memory.ts";
import { For, Outcome, Word, writeQuery, writeText } from "./record.ts";
import { FULL, Ring } from "./ring.ts";
import { logSettingsOf } from "./settings.ts";

export interface QueryLog extends Observer {
  /** `via` is the alias target or the address that matched, if it was not the query's own name. */
  onMatch: (query: Query, match: { readonly list: string; rule(): string }, via: string | undefined) => void;
}

/** `worker` counts from 1. Returns `undefined` if no log is on. */
export function openQueryLog(config: Config, memory: LogMemory, worker: number, clock: Clock): QueryLog | undefined {
  const settings = logSettingsOf(config);
  if (settings === undefined) return undefined;
  const { queries, nx, lists } = settings;
  const ignored = config.query_log.ignored_qtypes;
  const ring = new Ring(memory.rings[worker - 1]);
  const dropped = new DroppedLines(memory);

  return {
    answered(query, reply) {
      if (!query.hasQuestion) return;
      const isNx = reply.source === Source.Upstream && rcodeOf(reply.bytes) === Rcode.NxDomain;
      const logs = (queries && !ignored.includes(query.type) ? For.Queries : 0) | (nx && isNx ? For.Nx : 0);
      if (logs === 0) return;
      const at = ring.reserve();
      if (at === FULL) return dropped.add(logs === (For.Queries | For.Nx) ? 2 : 1);
      ring.words[at + Word.Outcome] = outcomeOf(query, reply);
      ring.words[at + Word.Cached] = Number(reply.source === Source.Cache || reply.source === Source.Stale);
      ring.words[at + Word.Security] = reply.security;
      ring.words[at + Word.DurationMs] = query.keptAt === 0 ? 0 : performance.now() - query.keptAt;
      ring.publish(writeText(ring, writeQuery(ring, at, logs, query, clock.wall()), reply.server));
    },

    onMatch(query, match, via) {
      if (!lists.has(match.list)) return;
      const at = ring.reserve();
      if (at === FULL) return dropped.add(1);
      let end = writeQuery(ring, at, For.List, query, clock.wall());
      end = writeText(ring, end, match.list);
      end = writeText(ring, end, match.rule());
      ring.publish(writeText(ring, end, via));
    },
  };
}

function outcomeOf(query: Query, reply: Answer): Outcome {
  if (reply.length === 0) return Outcome.DROP;
  switch (reply.source) {
    case Source.Cache:
    case Source.Stale:
      return Outcome.PASS;
    case Source.Upstream:
      return upstreamOutcome(query, rcodeOf(reply.bytes));
    case Source.Local:
      return Outcome.SYNTH;
    case Source.Failed:
      return Outcome.SERVFAIL;
    default:
      return Outcome.REJECT;
  }
}

function upstreamOutcome(query: Query, rcode: Rcode): Outcome {
  if (rcode === Rcode.NoError) return query.forwarded ? Outcome.FORWARD : Outcome.PASS;
  if (rcode === Rcode.NxDomain) return Outcome.NXDOMAIN;
  return rcode === Rcode.ServFail ? Outcome.SERVFAIL : Outcome.RESPONSE_ERROR;
}
