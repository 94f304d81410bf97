/** Runs the proofs of `denial.ts` over a zone's kept ranges, and makes an answer of the records that they use. */
import { Answer, Security, Source } from "../../query/answer.ts";
import { encodeRecord } from "../../query/template.ts";
import type { Query } from "../../query/query.ts";
import { builtAnswer } from "../../query/replies.ts";
import { ancestorOf, labelCount } from "../../wire/ancestry.ts";
import { writeU16 } from "../../wire/bytes.ts";
import type { Nsec, Nsec3 } from "../../wire/dnssec.ts";
import { Flag, Header, QUESTION_TAIL_BYTES, Rcode } from "../../wire/header.ts";
import type { Name } from "../../wire/name.ts";
import type { Budget } from "../budget.ts";
import { Proof, proveNoData, proveNoName } from "../denial.ts";
import { NsecExistence } from "../nsec.ts";
import { Nsec3Existence } from "../nsec3.ts";
import type { Range } from "./range.ts";
import type { ZoneRanges } from "./zone.ts";

/** Each label below the zone costs a hash, from the budget that validating the upstream's answer may still need. */
const MAX_HASHED_LABELS = 8;
const FLAGS = Flag.Response | Flag.RecursionDesired | Flag.RecursionAvailable | Flag.AuthenticData;

/** None unless the ranges prove it in full. */
export function synthesise(
  query: Query,
  name: Name,
  zone: ZoneRanges,
  budget: Budget,
  now: number,
): Answer | undefined {
  const ranges = new UsedRanges(zone, now);
  const { hashing } = zone;
  const existence = hashing === undefined ? new CachedNsec(ranges) : new CachedNsec3(ranges, hashing, budget);
  // The records that deny a name deny all below it.
  const tried = hashing === undefined ? name : ancestorOf(name, labelCount(zone.name) + MAX_HASHED_LABELS);
  if (proveNoName(existence, tried) === Proof.Complete) return denial(query, Rcode.NxDomain, ranges);
  ranges.used.length = 0;
  const hasNoData = tried.length === name.length && proveNoData(existence, name, query.type) === Proof.Complete;
  return hasNoData ? denial(query, Rcode.NoError, ranges) : undefined;
}

function denial(query: Query, rcode: Rcode, ranges: UsedRanges): Answer {
  const { zone, used, now } = ranges;
  const ttl = used.reduce((least, { expiresAt }) => Math.min(least, expiresAt), zone.soa.expiresAt) - now;
  const answer = (query.dnssecOk ? withProofs : withSoa)(query, FLAGS | rcode, ranges, ttl);
  answer.security = Security.Secure;
  answer.maxTtl = ttl;
  return answer;
}

function withProofs(query: Query, flags: number, { zone, used }: UsedRanges, ttl: number): Answer {
  const authorities = [zone.soa, ...used].flatMap(({ records }) => records.map((record) => ({ ...record, ttl })));
  return builtAnswer(query, { flags, authorities }, Source.Cache);
}

/** Most clients get this, and the general encoder would take a third of the time. */
function withSoa({ packet, questionEnd }: Query, flags: number, { zone }: UsedRanges, ttl: number): Answer {
  const soa = encodeRecord(zone.soa.records[0], ttl, questionEnd - QUESTION_TAIL_BYTES - zone.name.length);
  const answer = new Answer(questionEnd + soa.length).from(Source.Cache);
  const { bytes } = answer;
  answer.copyFrom(packet, 0, questionEnd);
  answer.length = questionEnd + soa.length;
  bytes.set(soa, questionEnd);
  writeU16(bytes, Header.Flags, flags);
  writeU16(bytes, Header.Answers, 0);
  writeU16(bytes, Header.Authorities, 1);
  writeU16(bytes, Header.Additionals, 0);
  return answer;
}

/** The ranges that a proof has relied on. */
class UsedRanges {
  readonly used: Range[] = [];

  constructor(
    readonly zone: ZoneRanges,
    readonly now: number,
  ) {}

  find(position: Uint8Array, shows: (range: Range) => boolean): Range | undefined {
    const range = this.zone.near(position, this.now);
    if (range === undefined || !shows(range)) return undefined;
    if (!this.used.includes(range)) this.used.push(range);
    return range;
  }
}

class CachedNsec extends NsecExistence {
  constructor(private readonly ranges: UsedRanges) {
    super([]);
  }

  protected override find(name: Name, shows: (record: Nsec) => boolean): Nsec | undefined {
    return this.ranges.find(name, ({ nsec }) => nsec !== undefined && shows(nsec))?.nsec;
  }
}

class CachedNsec3 extends Nsec3Existence {
  constructor(
    private readonly ranges: UsedRanges,
    hashing: Nsec3,
    budget: Budget,
  ) {
    super(ranges.zone.name, [hashing], budget);
  }

  protected override find(hash: Uint8Array, shows: (record: Nsec3) => boolean): Nsec3 | undefined {
    return this.ranges.find(hash, ({ nsec3 }) => nsec3 !== undefined && shows(nsec3))?.nsec3;
  }
}
