/** A worker's part in the logs and the recent queries: it copies a few words into a ring, and other threads format them. */
import type { Config } from "../../config/schema.ts";
import { type Answer, Source } from "../../query/answer.ts";
import { copyWords } from "../../query/packet.ts";
import type { Query } from "../../query/query.ts";
import type { Clock } from "../../system/clock.ts";
import { Rcode, rcodeOf } from "../../wire/header.ts";
import type { Observer } from "../observer.ts";
import { protocolIndex } from "../outcomes.ts";
import type { RecentMemory } from "../recent/recent.ts";
import { RecentRing } from "../recent/ring.ts";
import { Throttle } from "../throttle.ts";
import { DroppedLines, type LogMemory } from "./memory.ts";
import {
  encodeText,
  LogBit,
  NO_RCODE,
  LogOutcome,
  type RecordBuffer,
  Text,
  Word,
  writeQuery,
  writeText,
} from "./record.ts";
import { FULL, LogRing } from "./ring.ts";
import { type LogSettings, logSettingsOf } from "./settings.ts";

/** Enough to show who is limited, while a flood can neither fill a disk nor push out everyone else's queries. */
const MAX_LIMITED_PER_SECOND = 10;

export interface RecorderParts {
  config: Config;
  groups: { name: string }[];
  logs: LogMemory;
  recent: RecentMemory | undefined;
  /** Counts from 1. */
  worker: number;
  clock: Clock;
}

/** `undefined` if nothing is recorded. */
export function openRecorder(parts: RecorderParts): Recorder | undefined {
  const settings = logSettingsOf(parts.config);
  return settings === undefined && parts.recent === undefined ? undefined : new Recorder(settings, parts);
}

export class Recorder implements Observer {
  readonly #ring: LogRing;
  readonly #recent: RecentRing | undefined;
  readonly #dropped: DroppedLines;
  readonly #ignored: number[];
  readonly #groups: Int32Array[];
  readonly #clock: Clock;
  /** Whether a block is recorded with its list and rule. */
  readonly #recordsBlockReason: boolean;
  readonly #limited = new Throttle(MAX_LIMITED_PER_SECOND);

  constructor(
    private readonly settings: LogSettings | undefined,
    { config, groups, logs, recent, worker, clock }: RecorderParts,
  ) {
    this.#ring = new LogRing(logs.rings[worker - 1]);
    this.#recent = recent && new RecentRing(recent.rings[worker - 1]);
    this.#dropped = new DroppedLines(logs);
    this.#ignored = config.query_log.ignored_qtypes;
    this.#groups = groups.map(({ name }) => encodeText(name));
    this.#clock = clock;
    this.#recordsBlockReason = recent !== undefined || settings?.queries?.format === "json";
  }

  answered(query: Query, reply: Answer): void {
    if (!query.hasQuestion) return;
    const { source } = reply;
    this.#remember(query, reply, source);
    if (this.settings === undefined) return;
    const isNx = this.settings.nx !== undefined && source === Source.Upstream && reply.rcode === Rcode.NxDomain;
    const logs = (this.#isLogged(query) ? LogBit.Queries : 0) | (isNx ? LogBit.Nx : 0);
    if (logs !== 0) this.#log(logs, query, reply, source);
  }

  /** dnscrypt-proxy's formats have no outcome for a limited query, so only the JSON log shows it. */
  limited(query: Query, reply: Answer): void {
    if (!query.hasQuestion || !this.#limited.admits(query.now)) return;
    this.#remember(query, reply, Source.Limited);
    if (this.settings?.queries?.format === "json" && this.#isLogged(query))
      this.#log(LogBit.Queries, query, reply, Source.Limited);
  }

  /** `via` is the alias target or the address that matched, if it was not the query's own name. */
  readonly onMatch = (query: Query, match: ListMatch, via: string | undefined): void => {
    const { list } = match;
    if (this.#recordsBlockReason && match.action === "block") query.noteBlock({ list, rule: match.rule(), via });
    if (!this.settings?.lists.has(list)) return;
    const ring = this.#ring;
    const at = ring.reserve();
    if (at === FULL) return this.#dropped.add(1);
    const texts = [list, match.rule(), via];
    let end = writeQuery(ring, at, LogBit.List, query, this.#clock.wall());
    for (const text of texts) end = writeText(ring, end, text);
    ring.words[at + Word.Texts] = texts.length;
    ring.publish(end);
  };

  #isLogged({ type }: Query): boolean {
    return this.settings?.queries !== undefined && !this.#ignored.includes(type);
  }

  #remember(query: Query, reply: Answer, source: Source): void {
    const recent = this.#recent;
    recent?.publish(this.#write(recent, recent.reserve(), 0, query, reply, source));
  }

  #log(logs: number, query: Query, reply: Answer, source: Source): void {
    const at = this.#ring.reserve();
    if (at === FULL) this.#dropped.add(logs === (LogBit.Queries | LogBit.Nx) ? 2 : 1);
    else this.#ring.publish(this.#write(this.#ring, at, logs, query, reply, source));
  }

  /** Returns where the record ends. */
  #write(buffer: RecordBuffer, at: number, logs: number, query: Query, reply: Answer, source: Source): number {
    const { words } = buffer;
    words[at + Word.Outcome] = outcomeOf(query, reply);
    words[at + Word.Source] = source;
    words[at + Word.Rcode] = reply.length === 0 ? NO_RCODE : reply.rcode;
    words[at + Word.Protocol] = protocolIndex(query.protocol);
    words[at + Word.Security] = reply.security;
    words[at + Word.DurationMs] = query.keptAt === 0 ? 0 : performance.now() - query.keptAt;
    const group = this.#groups[query.group];
    let end = writeQuery(buffer, at, logs, query, this.#clock.wall());
    copyWords(group, 0, words, end, group.length);
    end += group.length;
    // An ordinary hit has no other text.
    const isPlain = source === Source.Cache && reply.error === undefined;
    words[at + Word.Texts] = 1 + (isPlain ? Text.Group : Text.Via);
    if (isPlain) return end;
    // A block on the way to an upstream's answer, as of one of DNS64's two questions, did not decide it.
    const block = reply.isRemote ? undefined : query.block;
    end = writeText(buffer, end, reply.server);
    end = writeText(buffer, end, reply.relay);
    end = writeText(buffer, end, reply.error?.text);
    end = writeText(buffer, end, block?.list);
    end = writeText(buffer, end, block?.rule);
    return writeText(buffer, end, block?.via);
  }
}

interface ListMatch {
  readonly action: string;
  readonly list: string;
  rule(): string;
}

function outcomeOf(query: Query, reply: Answer): LogOutcome {
  if (reply.length === 0) return LogOutcome.DROP;
  switch (reply.source) {
    case Source.Cache:
    case Source.Stale:
      return LogOutcome.PASS;
    case Source.Upstream:
      return upstreamOutcome(query, rcodeOf(reply.bytes));
    case Source.Local:
      return query.cloaked ? LogOutcome.CLOAK : LogOutcome.SYNTH;
    case Source.Failed:
      return LogOutcome.SERVFAIL;
    default:
      return LogOutcome.REJECT;
  }
}

function upstreamOutcome(query: Query, rcode: Rcode): LogOutcome {
  if (rcode === Rcode.NoError) return query.forwarded ? LogOutcome.FORWARD : LogOutcome.PASS;
  if (rcode === Rcode.NxDomain) return LogOutcome.NXDOMAIN;
  return rcode === Rcode.ServFail ? LogOutcome.SERVFAIL : LogOutcome.RESPONSE_ERROR;
}
