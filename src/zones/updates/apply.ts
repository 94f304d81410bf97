/** The steps of an update, from RFC 2136 §3. Each throws a `Rejection`, after which the records must be thrown away. */
import { RECORD_OVERHEAD_BYTES } from "../../query/template.ts";
import { isWithin } from "../../wire/ancestry.ts";
import { Rcode } from "../../wire/header.ts";
import type { ResourceRecord } from "../../wire/message.ts";
import { type Name, nameToText, sameName } from "../../wire/name.ts";
import { isValidData } from "../../wire/presentation.ts";
import { MAX_TTL } from "../../wire/records.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import { type UpdateGrant, grantsName, grantsType } from "./grant.ts";
import { describe, identityOf, isLater, isSingleton, Records, serialOf } from "./records.ts";
import { Rejection, type UpdateRequest } from "./request.ts";

const { ANY, NS, OPT, SOA } = RecordType;
/** A set must fit in one reply, with room for the question, aliases and a signature. */
const MAX_SET_BYTES = 60_000;
const FIRST_META_TYPE = 128; // RFC 6895 §3.1

export function applyUpdate(records: Records, { prerequisites, changes, grant }: UpdateRequest): void {
  checkPrerequisites(records, prerequisites);
  for (const change of changes) prescan(records.origin, change);
  for (const change of changes) {
    checkPermission(records, change, grant);
    if (change.class === RecordClass.IN) add(records, change);
    else if (change.class === RecordClass.None) deleteRecord(records, change);
    else for (const type of typesDeletedBy(records, change)) records.deleteSet(change.name, type);
  }
}

/** §3.2. */
function checkPrerequisites(records: Records, prerequisites: ResourceRecord[]): void {
  const exact: ResourceRecord[] = [];
  for (const record of prerequisites) {
    const { name, type, data } = record;
    if (record.ttl !== 0) throw malformed(record);
    checkInZone(records.origin, record);
    if (record.class === RecordClass.IN) {
      if (isMeta(type)) throw malformed(record);
      exact.push(record);
      continue;
    }
    if (data.length > 0 || (record.class !== RecordClass.Any && record.class !== RecordClass.None))
      throw malformed(record);
    const exists = type === ANY ? records.typesAt(name).length > 0 : records.set(name, type).size > 0;
    if (record.class === RecordClass.Any && !exists) throw unmet(type === ANY ? Rcode.NxDomain : Rcode.NxRrSet, record);
    if (record.class === RecordClass.None && exists) throw unmet(type === ANY ? Rcode.YxDomain : Rcode.YxRrSet, record);
  }
  const wanted = new Records(records.origin, () => []);
  for (const record of exact) wanted.put(record);
  for (const record of exact) {
    const set = records.set(record.name, record.type);
    const same = set.has(identityOf(record)) && set.size === wanted.set(record.name, record.type).size;
    if (!same || (record.type === SOA && serialOf(record) !== records.serial)) throw unmet(Rcode.NxRrSet, record);
  }
}

/** §3.4.1. */
function prescan(origin: Name, change: ResourceRecord): void {
  checkInZone(origin, change);
  if (!isWellFormed(change)) throw malformed(change);
}

function isWellFormed({ class: form, type, ttl, data }: ResourceRecord): boolean {
  if (form === RecordClass.IN) return !isMeta(type) && isValidData(type, data);
  if (form === RecordClass.Any) return ttl === 0 && data.length === 0 && (type === ANY || !isMeta(type));
  return form === RecordClass.None && ttl === 0 && !isMeta(type);
}

/** §3.3. Deleting a whole name takes the right to each type that it has. */
function checkPermission(records: Records, change: ResourceRecord, grant: UpdateGrant): void {
  const types = change.type === ANY ? typesDeletedBy(records, change) : [change.type];
  if (grantsName(grant, change.name) && types.every((type) => grantsType(grant, type))) return;
  throw new Rejection(Rcode.Refused, `the key's names and types do not cover ${describe(change)}`);
}

/** §3.4.2.2, by which an addition that does not belong is ignored. */
function add(records: Records, record: ResourceRecord): void {
  const { name, type, ttl } = record;
  if (records.clashes(record)) return;
  if (type === SOA && !(sameName(name, records.origin) && isLater(serialOf(record), records.serial))) return;
  if (isSingleton(type)) records.deleteSet(name, type);
  records.add({ ...record, ttl: ttl > MAX_TTL ? 0 : ttl }); // RFC 2181 §8
  let bytes = 0;
  for (const { data } of records.set(name, type).values()) bytes += RECORD_OVERHEAD_BYTES + data.length;
  if (bytes > MAX_SET_BYTES)
    throw new Rejection(Rcode.Refused, `${describe(record)} would be over ${MAX_SET_BYTES} bytes`);
}

/** §3.4.2.3: the zone keeps its SOA and NS records. */
function typesDeletedBy(records: Records, { name, type }: ResourceRecord): number[] {
  const types = type === ANY ? records.typesAt(name) : [type];
  return sameName(name, records.origin) ? types.filter((each) => each !== SOA && each !== NS) : types;
}

/** §3.4.2.4: the zone keeps its SOA and its last NS record. */
function deleteRecord(records: Records, record: ResourceRecord): void {
  const { name, type } = record;
  const isLastServer = type === NS && sameName(name, records.origin) && records.set(name, NS).size === 1;
  if (type !== SOA && !isLastServer) records.delete(record);
}

function checkInZone(origin: Name, { name }: ResourceRecord): void {
  if (!isWithin(name, origin)) throw new Rejection(Rcode.NotZone, `${nameToText(name)} is outside the zone`);
}

function isMeta(type: number): boolean {
  return type === 0 || type === OPT || (type >= FIRST_META_TYPE && type <= ANY);
}

function malformed(record: ResourceRecord): Rejection {
  return new Rejection(Rcode.FormErr, `the record for ${describe(record)} is malformed`);
}

function unmet(rcode: Rcode, record: ResourceRecord): Rejection {
  return new Rejection(rcode, `the prerequisite on ${describe(record)} is not met`);
}
