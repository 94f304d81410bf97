/** Gathers one zone's records, and holds them to the rules that span several. */
import type { Problems } from "../../config/problems.ts";
import { isWithin } from "../../wire/ancestry.ts";
import type { ResourceRecord } from "../../wire/message.ts";
import { type Name, nameFromText } from "../../wire/name.ts";
import { dataToText } from "../../wire/presentation.ts";
import { soaData } from "../../wire/rdata.ts";
import { Field } from "../../wire/records.ts";
import { absolute } from "../../wire/text/words.ts";
import { RecordClass, RecordType, typeToText } from "../../wire/types.ts";

const { CNAME, DNAME, NS, NSEC, RRSIG, SOA, TXT } = RecordType;

export const DEFAULT_TTL = 3600;
/** Serial, refresh, retry, expire and minimum. A denial is brief, so that a name added by an update is soon seen. */
const SUPPLIED_SOA_NUMBERS = [1, 3600, 1200, 604_800, 60];
/** A set must fit in one message, beside the question, an OPT and a signature. */
const MAX_SET_BYTES = 64_000;
/** A compressed owner and the fixed fields. */
const RECORD_OVERHEAD_BYTES = 2 + Field.Data;
const MAX_WARNINGS = 100;
const SINGLE_TYPES = new Set<number>([SOA, CNAME, DNAME]);
const ALLOWED_BESIDE_ALIAS = new Set<number>([CNAME, RRSIG, NSEC]); // RFC 4035 §2.5

interface RecordSet {
  /** Where its first record was written. */
  at: string;
  ttl: number;
  bytes: number;
  /** By their data as text, in which names are in lower case. */
  records: Map<string, ResourceRecord>;
}

export class ZoneBuilder {
  readonly #owners = new Map<string, Map<number, RecordSet>>();
  readonly #apex: string;
  #warnings = 0;
  /** Where the first record outside the zone was written. */
  #firstOutsideAt: string | undefined;

  /** `origin` is in lower case. `ttl` is the zone's setting. */
  constructor(
    readonly origin: Name,
    readonly ttl: number | undefined,
    private readonly problems: Problems,
  ) {
    this.#apex = absolute(origin);
  }

  /** Throws if the record cannot join those before it. `at` is its file and line. */
  add(record: ResourceRecord, at: string): void {
    const { type, ttl, data } = record;
    const owner = absolute(record.name);
    if (type !== SOA && !isWithin(record.name, this.origin)) return this.#skipOutside(owner, at);
    const text = dataToText(type, data);
    const sets = this.#owners.get(owner) ?? new Map<number, RecordSet>();
    const set: RecordSet = sets.get(type) ?? { at, ttl, bytes: 0, records: new Map() };
    if (!set.records.has(text)) {
      this.#checkPlace(record, owner);
      checkNeighbours(record, owner, sets);
      this.#owners.set(owner, sets.set(type, set));
      set.records.set(text, record);
      set.bytes += RECORD_OVERHEAD_BYTES + data.length;
    }
    // A signature has the TTL of the set that it covers (RFC 4034 §3).
    if (ttl !== set.ttl && type !== RRSIG) {
      const cause = `the ${typeToText(type)} records of ${owner} have TTLs of ${set.ttl} and ${ttl}`;
      this.#warn(at, `${cause}; the lowest is used, so give them all the same`); // RFC 2181 §5.2
      set.ttl = Math.min(set.ttl, ttl);
    }
    const doubled = [owner, type === TXT ? "" : text].find((each) =>
      `.${each}`.endsWith(`.${this.#apex}${this.#apex}`),
    );
    if (doubled !== undefined) this.#warn(at, `${doubled} has the origin twice; a full name needs a final dot`);
  }

  /** All the records, with an NS and an SOA supplied if they are absent. */
  finish(): ResourceRecord[] {
    // Serving what is left would deny every name in the zone.
    if (this.#firstOutsideAt !== undefined && this.#owners.size === 0) {
      const cause = `every record is outside the zone ${this.#apex}; correct its origin, or remove stray final dots`;
      this.problems.errors.push(`${this.#firstOutsideAt}: ${cause}`);
    }
    const atApex = (type: number): ResourceRecord | undefined =>
      this.#owners.get(this.#apex)?.get(type)?.records.values().next().value;
    const supplied = { name: this.origin, class: RecordClass.IN, ttl: this.ttl ?? DEFAULT_TTL };
    const primary = atApex(NS)?.data ?? this.origin;
    const soa = soaData(primary, nameFromText("nobody.invalid"), SUPPLIED_SOA_NUMBERS); // RFC 6303 §3
    const records: ResourceRecord[] = [];
    if (atApex(SOA) === undefined) records.push({ ...supplied, type: SOA, data: Uint8Array.from(soa) });
    if (atApex(NS) === undefined) records.push({ ...supplied, type: NS, data: primary });
    for (const sets of this.#owners.values()) {
      for (const set of sets.values()) {
        const members = [...set.records.values()];
        this.#warnIfHidden(members[0].name, set.at);
        for (const record of members) records.push(record.type === RRSIG ? record : { ...record, ttl: set.ttl });
      }
    }
    return records;
  }

  #checkPlace({ type }: ResourceRecord, owner: string): void {
    const apex = this.#apex;
    if (owner === apex) {
      if (type === CNAME)
        throw new Error(`a CNAME cannot be at the origin, ${apex}; give it A and AAAA records instead`);
    } else if (type === SOA) {
      const fix = `write ${apex} for its owner, or correct the zone's origin`;
      throw new Error(`an SOA belongs at the origin, ${apex}, not at ${owner}; ${fix}`);
    }
  }

  /** As BIND does. Windows exports the addresses of name servers in other zones. */
  #skipOutside(owner: string, at: string): void {
    this.#firstOutsideAt ??= at;
    const fix = "remove a stray final dot, or give it a [[zone]] of its own";
    this.#warn(at, `${owner} is outside the zone ${this.#apex} and is skipped; ${fix}`);
  }

  /** RFC 6672 §2.4. */
  #warnIfHidden(name: Name, at: string): void {
    const inZone = ancestorsOf(name).filter((ancestor) => ancestor.length >= this.origin.length);
    const hider = inZone.map(absolute).find((ancestor) => this.#owners.get(ancestor)?.has(DNAME));
    if (hider !== undefined) this.#warn(at, `${absolute(name)} is hidden by the DNAME at ${hider}; remove one of them`);
  }

  #warn(at: string, cause: string): void {
    if (this.#warnings++ < MAX_WARNINGS) this.problems.warnings.push(`${at}: ${cause}`);
  }
}

function checkNeighbours({ type, data }: ResourceRecord, owner: string, sets: Map<number, RecordSet>): void {
  const same = sets.get(type);
  if (same !== undefined && SINGLE_TYPES.has(type)) {
    throw new Error(`${owner} already has its one ${typeToText(type)} (${same.at}); remove one`);
  }
  if ((same?.bytes ?? 0) + RECORD_OVERHEAD_BYTES + data.length > MAX_SET_BYTES) {
    throw new Error(`the ${typeToText(type)} records of ${owner} are over ${MAX_SET_BYTES} bytes; remove some`);
  }
  for (const [other, { at }] of sets) {
    if (!excludes(type, other) && !excludes(other, type)) continue;
    const cause = `${owner} has both ${typeToText(type)} and ${typeToText(other)} (${at})`;
    throw new Error(`${cause}; a CNAME must stand alone, so remove one`);
  }
}

/** RFC 2181 §10.1. */
function excludes(type: number, other: number): boolean {
  return type === CNAME && !ALLOWED_BESIDE_ALIAS.has(other);
}

/** From the parent up to the root. */
function ancestorsOf(name: Name): Name[] {
  const ancestors: Name[] = [];
  for (let at = 0; name[at] !== 0; ancestors.push(name.subarray(at))) at += name[at] + 1;
  return ancestors;
}
