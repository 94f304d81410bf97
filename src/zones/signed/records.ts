import { readU16 } from "../../wire/bytes.ts";
import { Rrsig } from "../../wire/dnssec.ts";
import type { ResourceRecord } from "../../wire/message.ts";
import type { Name } from "../../wire/name.ts";
import { RecordType } from "../../wire/types.ts";

/** All that serving a zone signed needs to know of its records. */
export interface ZoneRecords {
  /** Those written at just this name, even if it is occluded. */
  recordsAt(name: Name, type: number): ResourceRecord[];
}

/** The record's type or, for a signature, the type that it covers (RFC 4034 §3.1). */
export function coveredType({ type, data }: ResourceRecord): number {
  return type === RecordType.RRSIG ? readU16(data, Rrsig.TypeCovered) : type;
}

export function signaturesAt(zone: ZoneRecords, name: Name, covered: number): ResourceRecord[] {
  return zone.recordsAt(name, RecordType.RRSIG).filter((signature) => coveredType(signature) === covered);
}

/** A set and its signatures, which have its TTL (RFC 4034 §3). */
export function signedSet(zone: ZoneRecords, name: Name, type: number): ResourceRecord[] {
  const records = zone.recordsAt(name, type);
  if (records.length === 0) return records;
  return [...records, ...signaturesAt(zone, name, type).map((each) => ({ ...each, ttl: records[0].ttl }))];
}

/** The types that a signer adds beside a name's own. */
export function isProofType(type: number): boolean {
  return type === RecordType.RRSIG || type === RecordType.NSEC || type === RecordType.NSEC3;
}
