/** Gathers one zone's records, and holds them to the rules that span several. */
import type { Problems } from "../../config/problems.ts";
import { RECORD_OVERHEAD_BYTES } from "../../query/template.ts";
import { isWithin, parentOf } from "../../wire/ancestry.ts";
import { joined } from "../../wire/bytes.ts";
import type { ResourceRecord } from "../../wire/message.ts";
import { foldByte, type Name, nameFromText, sameName } from "../../wire/name.ts";
import { dataToText } from "../../wire/presentation.ts";
import { soaData } from "../../wire/rdata.ts";
import { absolute } from "../../wire/text/words.ts";
import { RecordType, typeToText } from "../../wire/types.ts";
import { isCut } from "../cuts.ts";
import { TableBuilder } from "../table/builder.ts";
import { NONE } from "../table/layout.ts";
import { isSingleton } from "../updates/records.ts";
import { type SourceLine, SourceLines, lineToText } from "./source-lines.ts";

const { CNAME, DNAME, NS, NSEC, RRSIG, SOA, TXT } = RecordType;

export const DEFAULT_TTL = 3600;
/** Serial, refresh, retry, expire and minimum. A denial is brief, so that a name added by an update is soon seen. */
const SUPPLIED_SOA_NUMBERS = [1, 3600, 1200, 604_800, 60];
const SUPPLIED_MAILBOX = nameFromText("nobody.invalid"); // RFC 6303 §3
/** A set must fit in one message, beside the question, an OPT and a signature. */
const MAX_SET_BYTES = 64_000;
const MAX_WARNINGS = 100;
const ALLOWED_BESIDE_ALIAS = new Set<number>([CNAME, RRSIG, NSEC]); // RFC 4035 §2.5

/** A table numbers its origin first. */
const APEX = 0;

export class ZoneBuilder {
  /** Whether it has a delegation or a DNAME. */
  hasCuts = false;
  hasSignatures = false;
  readonly #table: TableBuilder;
  /** Where each set's first record was written. */
  readonly #places = new SourceLines();
  readonly #apex: string;
  readonly #originTwice: Name;
  #hasDname = false;
  #warnings = 0;
  /** Where the first record outside the zone was written. */
  #firstOutsideAt: SourceLine | undefined;

  /** `origin` is in lower case. `ttl` is the zone's setting. */
  constructor(
    readonly origin: Name,
    readonly ttl: number | undefined,
    private readonly problems: Problems,
  ) {
    this.#table = new TableBuilder({ origin, sameData });
    this.#apex = absolute(origin);
    this.#originTwice = joined([origin.subarray(0, -1), origin]);
  }

  /** Throws if the record cannot join those before it. */
  add(record: ResourceRecord, at: SourceLine): void {
    const table = this.#table;
    const { name, type, ttl, data } = record;
    if (type !== SOA && !isWithin(name, this.origin)) return this.#skipOutside(absolute(name), at);
    this.#checkPlace(record);
    const owner = table.addName(name);
    const set = table.findSet(owner, type);
    if (set === NONE || !table.holds(set, data)) this.#checkNeighbours(record, owner, set);
    // A signature has the TTL of the set that it covers (RFC 4034 §3).
    if (set !== NONE && ttl !== table.ttlOf(set) && type !== RRSIG) {
      const cause = `the ${typeToText(type)} records of ${absolute(name)} have TTLs of ${table.ttlOf(set)} and ${ttl}`;
      this.#warn(at, `${cause}; the lowest is used, so give them all the same`); // RFC 2181 §5.2
    }
    const joinedSet = table.addTo(owner, type, ttl, data);
    if (set === NONE) this.#places.set(joinedSet, at);
    this.hasCuts ||= isCut(type, owner === APEX);
    this.hasSignatures ||= type === RRSIG;
    this.#hasDname ||= type === DNAME;
    if (endsIn(name, this.#originTwice)) this.#warnIfDoubled(absolute(name), at);
    else if (type !== TXT && endsIn(data, this.#originTwice)) this.#warnIfDoubled(dataToText(type, data), at);
  }

  /** The zone's table, with an NS and an SOA supplied if they are absent. */
  finish(): ArrayBuffer {
    const table = this.#table;
    // Serving what is left would deny every name in the zone.
    if (this.#firstOutsideAt !== undefined && table.recordCount === 0) {
      const cause = `every record is outside the zone ${this.#apex}; correct its origin, or remove stray final dots`;
      this.problems.errors.push(`${lineToText(this.#firstOutsideAt)}: ${cause}`);
    }
    for (let owner = APEX + 1; this.#hasDname && owner < table.nameCount; owner++) this.#warnIfHidden(owner);
    const ttl = this.ttl ?? DEFAULT_TTL;
    const servers = table.findSet(APEX, NS);
    const primary = servers === NONE ? this.origin : table.firstDataOf(servers);
    if (table.findSet(APEX, SOA) === NONE)
      table.addTo(APEX, SOA, ttl, Uint8Array.from(soaData(primary, SUPPLIED_MAILBOX, SUPPLIED_SOA_NUMBERS)));
    if (servers === NONE) table.addTo(APEX, NS, ttl, primary);
    const buffer = new ArrayBuffer(table.byteLength);
    table.writeTo(buffer);
    return buffer;
  }

  #checkPlace({ name, type }: ResourceRecord): void {
    const apex = this.#apex;
    if (sameName(name, this.origin)) {
      if (type === CNAME)
        throw new Error(`a CNAME cannot be at the origin, ${apex}; give it A and AAAA records instead`);
    } else if (type === SOA) {
      const fix = `write ${apex} for its owner, or correct the zone's origin`;
      throw new Error(`an SOA belongs at the origin, ${apex}, not at ${absolute(name)}; ${fix}`);
    }
  }

  /** As BIND does. Windows exports the addresses of name servers in other zones. */
  #skipOutside(owner: string, at: SourceLine): void {
    this.#firstOutsideAt ??= at;
    const fix = "remove a stray final dot, or give it a [[zone]] of its own";
    this.#warn(at, `${owner} is outside the zone ${this.#apex} and is skipped; ${fix}`);
  }

  /** `same` is the set that the record would join. */
  #checkNeighbours({ name, type, data }: ResourceRecord, owner: number, same: number): void {
    const table = this.#table;
    if (same !== NONE && isSingleton(type)) {
      throw new Error(`${absolute(name)} already has its one ${typeToText(type)} (${this.#placeOf(same)}); remove one`);
    }
    const bytes = same === NONE ? 0 : table.countOf(same) * RECORD_OVERHEAD_BYTES + table.dataBytesOf(same);
    if (bytes + RECORD_OVERHEAD_BYTES + data.length > MAX_SET_BYTES) {
      const records = `the ${typeToText(type)} records of ${absolute(name)}`;
      throw new Error(`${records} are over ${MAX_SET_BYTES} bytes; remove some`);
    }
    for (let set = table.firstSet(owner); set !== NONE; set = table.nextSet(set)) {
      const other = table.typeOf(set);
      if (!excludes(type, other) && !excludes(other, type)) continue;
      const cause = `${absolute(name)} has both ${typeToText(type)} and ${typeToText(other)} (${this.#placeOf(set)})`;
      throw new Error(`${cause}; a CNAME must stand alone, so remove one`);
    }
  }

  #placeOf(set: number): string {
    return lineToText(this.#places.get(set));
  }

  #warnIfDoubled(text: string, at: SourceLine): void {
    if (!`.${text}`.endsWith(`.${this.#apex}${this.#apex}`)) return;
    this.#warn(at, `${text} has the origin twice; a full name needs a final dot`);
  }

  /** RFC 6672 §2.4. */
  #warnIfHidden(owner: number): void {
    const table = this.#table;
    const name = table.nameOf(owner);
    let dname = parentOf(name);
    while (table.findSet(table.findName(dname), DNAME) === NONE) {
      if (dname.length <= this.origin.length) return;
      dname = parentOf(dname);
    }
    const cause = `${absolute(name)} is hidden by the DNAME at ${absolute(dname)}; remove one of them`;
    for (let set = table.firstSet(owner); set !== NONE; set = table.nextSet(set))
      this.#warn(this.#places.get(set), cause);
  }

  #warn(at: SourceLine, cause: string): void {
    if (this.#warnings++ < MAX_WARNINGS) this.problems.warnings.push(`${lineToText(at)}: ${cause}`);
  }
}

/** Their text has names in lower case. */
function sameData(type: number, a: Uint8Array, b: Uint8Array): boolean {
  return Buffer.compare(a, b) === 0 || dataToText(type, a) === dataToText(type, b);
}

/** `name` is in lower case. */
function endsIn(bytes: Uint8Array, name: Name): boolean {
  const start = bytes.length - name.length;
  for (let at = 0; start >= 0 && at < name.length; at++) if (foldByte(bytes[start + at]) !== name[at]) return false;
  return start >= 0;
}

/** RFC 2181 §10.1. */
function excludes(type: number, other: number): boolean {
  return type === CNAME && !ALLOWED_BESIDE_ALIAS.has(other);
}
