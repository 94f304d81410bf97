/** A zone's records in a form that can be edited, and the rules for comparing them. */
import { copyOf, readU32, writeU32 } from "../../wire/bytes.ts";
import { foldNamesInData } from "../../wire/data-names.ts";
import type { Question, ResourceRecord } from "../../wire/message.ts";
import { type Name, nameToText } from "../../wire/name.ts";
import { RecordType, typeToText } from "../../wire/types.ts";

const { CNAME, DNAME, SOA } = RecordType;
/** Identities are stored, and those of these types have always kept the case of their names. */
const KEEPS_CASE = new Set([RecordType.NAPTR, RecordType.PX, RecordType.SIG, RecordType.NXT]);
/** An SOA's data ends in five numbers, of which the serial is the first. */
const SOA_NUMBERS_BYTES = 20;
const SERIAL_BYTES = 4;

/** Equal for equal records: the TTL and the case of names do not count (RFC 2136 §1.1), nor does an SOA's serial. */
export function identityOf({ name, type, data }: ResourceRecord): string {
  const canonical = KEEPS_CASE.has(type) ? data : foldNamesInData({ type, data });
  const serialAt = data.length - SOA_NUMBERS_BYTES;
  if (type === SOA) canonical.fill(0, serialAt, serialAt + SERIAL_BYTES);
  return `${name.toBase64()} ${type} ${canonical.toBase64()}`;
}

export function describe({ name, type }: Question): string {
  return `${nameToText(name)} ${typeToText(type)}`;
}

export function serialOf({ data }: ResourceRecord): number {
  return readU32(data, data.length - SOA_NUMBERS_BYTES);
}

/** Serial numbers wrap round (RFC 1982 §3.2). */
export function isLater(serial: number, than: number): boolean {
  return ((serial - than) | 0) > 0;
}

/** Zero is skipped (RFC 2136 §7.11). */
export function nextSerial(serial: number): number {
  return (serial + 1) >>> 0 || 1;
}

/** Records of one owner and type, by identity. */
export type RecordsByIdentity = ReadonlyMap<string, ResourceRecord>;

const EMPTY: RecordsByIdentity = new Map();

export function byIdentity(records: ResourceRecord[]): RecordsByIdentity {
  return new Map(records.map((record) => [identityOf(record), record]));
}

type Sets = Map<number, Map<string, ResourceRecord>>;

/**
 * It fetches an owner's records when it first needs them, so its cost does not depend on the zone's size. Editing
 * replaces records and never alters one, so they can be shared with the zone that is being served.
 */
export class Records {
  readonly #owners = new Map<string, { name: Name; sets: Sets }>();

  constructor(
    readonly origin: Name,
    private readonly recordsAt: (name: Name) => ResourceRecord[],
  ) {}

  typesAt(name: Name): number[] {
    return [...this.#setsAt(name)].flatMap(([type, set]) => (set.size > 0 ? [type] : []));
  }

  set(name: Name, type: number): RecordsByIdentity {
    return this.#setsAt(name).get(type) ?? EMPTY;
  }

  /** Whether the record would put an alias beside other data (RFC 1034 §3.6.2). */
  clashes({ name, type }: ResourceRecord): boolean {
    return this.typesAt(name).some((other) => (other === CNAME) !== (type === CNAME));
  }

  put(record: ResourceRecord): void {
    putIn(this.#setsAt(record.name), record);
  }

  /** The record's set takes its TTL, since a set has only one (RFC 2181 §5.2). */
  add(record: ResourceRecord): void {
    const { name, type, ttl } = record;
    for (const other of this.set(name, type).values()) if (other.ttl !== ttl) this.put({ ...other, ttl });
    this.put(record);
  }

  delete(record: ResourceRecord): void {
    this.#setsAt(record.name).get(record.type)?.delete(identityOf(record));
  }

  deleteSet(name: Name, type: number): void {
    this.#setsAt(name).delete(type);
  }

  get serial(): number {
    const [soa] = this.set(this.origin, SOA).values();
    return serialOf(soa);
  }

  set serial(serial: number) {
    const [soa] = this.set(this.origin, SOA).values();
    const data = copyOf(soa.data);
    writeU32(data, data.length - SOA_NUMBERS_BYTES, serial);
    this.put({ ...soa, data });
  }

  /** Each owner that has been read or edited, as it is now. */
  *fetched(): Generator<[Name, RecordsByIdentity]> {
    for (const { name, sets } of this.#owners.values()) yield [name, new Map(sets.values().flatMap((set) => set))];
  }

  #setsAt(name: Name): Sets {
    return this.#owners.getOrInsertComputed(name.toBase64(), () => {
      const sets: Sets = new Map();
      for (const record of this.recordsAt(name)) putIn(sets, record);
      return { name, sets };
    }).sets;
  }
}

function putIn(sets: Sets, record: ResourceRecord): void {
  sets.getOrInsertComputed(record.type, () => new Map()).set(identityOf(record), record);
}

/** Whether a name can have only one record of this type. */
export function isSingleton(type: number): boolean {
  return type === SOA || type === CNAME || type === DNAME;
}
