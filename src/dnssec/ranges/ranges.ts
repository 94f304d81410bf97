/** Denies names from the NSEC and NSEC3 records that came with earlier denials (RFC 8198). */
import type { Answer } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import type { Clock } from "../../system/clock.ts";
import { readU32 } from "../../wire/bytes.ts";
import { type Name, sameName } from "../../wire/name.ts";
import { SOA_MINIMUM_BYTES } from "../../wire/records.ts";
import { FIRST_META_TYPE, RecordType } from "../../wire/types.ts";
import type { Flushes } from "../flushes.ts";
import { type ValidatedReply, authorityNameOf } from "../reply-validator.ts";
import type { RRset } from "../rrset.ts";
import type { Validation } from "../validation.ts";
import { lifetimeOf, rangeOf, signedOf } from "./range.ts";
import { synthesise } from "./synthesis.ts";
import { RangeTable } from "./table.ts";

/** RFC 8198 §5.4. */
const MAX_SECONDS = 10_800;

export interface RangesParts {
  /** Whether ranges may be used for a query, and kept from its answer. */
  covers(query: Query): boolean;
  /** The longest that a denial may be cached. */
  maxSeconds: number;
  flushes: Flushes;
  clock: Clock;
}

export class Ranges {
  readonly #table = new RangeTable();

  constructor(private readonly parts: RangesParts) {}

  /** None if the upstream must be asked. Hashing waits for its turn, and may run out of time. */
  deny(validation: Validation): Answer | undefined | Promise<Answer | undefined> {
    const { query, anchors, budget } = validation;
    const { type } = query;
    // No bitmap lists a type that stands for others, or for a transfer (RFC 6895 §3.1).
    if (!this.#applyTo(validation) || (type >= FIRST_META_TYPE && type < RecordType.ANY)) return undefined;
    const { clock } = this.parts;
    const { name } = query.key;
    const zone = this.#current().closest(validation.upstreamSet, authorityNameOf(name, type), clock.seconds());
    // The ranges do not cover a name that has another anchor, or a negative one.
    if (zone === undefined || zone.anchor !== anchors.above(name)) return undefined;
    const attempt = (): Answer | undefined => synthesise(query, name, zone, budget, clock.seconds());
    return zone.hashing === undefined ? attempt() : Promise.try(() => validation.paced(attempt));
  }

  /** A reply that is scoped to one client subnet may not hold for others, so it is not kept. */
  keep(validation: Validation, { denial, isSecure, isCompactDenial }: ValidatedReply, reply: Answer): void {
    if (denial === undefined || !isSecure || isCompactDenial || reply.scopeBits > 0) return;
    const { zone, proofs } = denial;
    const anchor = validation.anchors.above(zone);
    if (anchor === undefined || !this.#applyTo(validation)) return;
    const { maxSeconds, clock } = this.parts;
    const ttl = Math.min(negativeTtl(denial.soa, zone), proofs.ttl, maxSeconds, MAX_SECONDS);
    const lifetime = lifetimeOf(ttl, clock.seconds());
    const ranges = proofs.rrsets.flatMap((rrset) => rangeOf(rrset, zone, lifetime) ?? []);
    // If one of the records is of no use, the zone's other proofs would lack one too.
    if (ttl === 0 || ranges.length === 0 || ranges.length < proofs.rrsets.length) return;
    const soa = signedOf(denial.soa, lifetime);
    if (soa !== undefined) this.#current().add(validation.upstreamSet, { zone, anchor, soa, ranges });
  }

  #applyTo({ query, ignoresDates }: Validation): boolean {
    return !ignoresDates && this.parts.covers(query);
  }

  #current(): RangeTable {
    if (this.parts.flushes.happenedSinceLastCall()) this.#table.clear();
    return this.#table;
  }
}

/** RFC 9077 §3.4. It is zero unless the record is the zone's own. */
function negativeTtl({ name, ttl, records: [{ data }] }: RRset, zone: Name): number {
  if (!sameName(name, zone) || data.length < SOA_MINIMUM_BYTES) return 0;
  return Math.min(ttl, readU32(data, data.length - SOA_MINIMUM_BYTES));
}
