/** Runs the proofs of `denial.ts` over a zone's kept ranges, and makes an answer of the records that they use. */
import { type Answer, Security, Source } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import { builtAnswer } from "../../query/replies.ts";
import { ancestorOf, labelCount } from "../../wire/ancestry.ts";
import type { Nsec, Nsec3 } from "../../wire/dnssec.ts";
import { Flag, Rcode } from "../../wire/header.ts";
import type { Name } from "../../wire/name.ts";
import type { Budget } from "../budget.ts";
import { Proof, proveNoData, proveNoName } from "../denial.ts";
import { NsecExistence } from "../nsec.ts";
import { Nsec3Existence } from "../nsec3.ts";
import type { Range, Signed } from "./range.ts";
import type { ZoneRanges } from "./zone.ts";

/** Each label below the zone costs a hash, from the budget that validating the upstream's answer may still need. */
const MAX_HASHED_LABELS = 8;
const FLAGS = Flag.Response | Flag.RecursionDesired | Flag.RecursionAvailable | Flag.AuthenticData;

/** None unless the ranges prove it in full. */
export function synthesise(query: Query, zone: ZoneRanges, budget: Budget, now: number): Answer | undefined {
  const { name } = query.key;
  const evidence = new Evidence(zone, now);
  const { hashing } = zone;
  const existence = hashing === undefined ? new KeptNsec(evidence) : new KeptNsec3(evidence, hashing, budget);
  // The records that deny a name deny all below it.
  const tried = hashing === undefined ? name : ancestorOf(name, labelCount(zone.name) + MAX_HASHED_LABELS);
  if (proveNoName(existence, tried) === Proof.Complete) return denial(query, Rcode.NxDomain, evidence);
  evidence.used.clear();
  const hasNoData = tried.length === name.length && proveNoData(existence, name, query.type) === Proof.Complete;
  return hasNoData ? denial(query, Rcode.NoError, evidence) : undefined;
}

function denial(query: Query, rcode: Rcode, { zone, used, now }: Evidence): Answer {
  const signed: Signed[] = [zone.soa, ...used];
  const ttl = Math.min(...signed.map(({ expiresAt }) => expiresAt)) - now;
  const shown = query.dnssecOk ? signed.flatMap(({ records }) => records) : [zone.soa.records[0]];
  const authorities = shown.map((record) => ({ ...record, ttl }));
  const answer = builtAnswer(query, { flags: FLAGS | rcode, authorities }, Source.Cache);
  answer.security = Security.Secure;
  answer.maxTtl = ttl;
  return answer;
}

/** The ranges that a proof has relied on. */
class Evidence {
  readonly used = new Set<Range>();

  constructor(
    readonly zone: ZoneRanges,
    readonly now: number,
  ) {}

  find(position: Uint8Array, shows: (range: Range) => boolean): Range | undefined {
    const range = this.zone.near(position, this.now);
    if (range === undefined || !shows(range)) return undefined;
    this.used.add(range);
    return range;
  }
}

class KeptNsec extends NsecExistence {
  constructor(private readonly evidence: Evidence) {
    super([]);
  }

  protected override find(name: Name, shows: (record: Nsec) => boolean): Nsec | undefined {
    return this.evidence.find(name, ({ nsec }) => nsec !== undefined && shows(nsec))?.nsec;
  }
}

class KeptNsec3 extends Nsec3Existence {
  constructor(
    private readonly evidence: Evidence,
    hashing: Nsec3,
    budget: Budget,
  ) {
    super(evidence.zone.name, [hashing], budget);
  }

  protected override find(hash: Uint8Array, shows: (record: Nsec3) => boolean): Nsec3 | undefined {
    return this.evidence.find(hash, ({ nsec3 }) => nsec3 !== undefined && shows(nsec3))?.nsec3;
  }
}
