/** Updates are kept as their difference from the configured zone, so that the zone can be edited under them. */
import type { ResourceRecord } from "../../wire/message.ts";
import { RecordType } from "../../wire/types.ts";
import type { RecordTable } from "../table/table.ts";
import { identityOf, isLater, isSingleton, nextSerial, type Records, type RecordsByIdentity } from "./records.ts";

export interface Edit {
  /** `deleted` and `retimed` are about a configured record, and lapse with it. */
  kind: "added" | "deleted" | "retimed";
  record: ResourceRecord;
}

/** By the record's identity. */
export type Edits = ReadonlyMap<string, Edit>;

export interface Overlay {
  edits: Edits;
  serial: number;
  /** Of the configured records, to tell that they were edited, even while the resolver was stopped. */
  fingerprint: string;
  /** In a fleet, the shared state that these edits came from, kept so that Redis can be restored from it. */
  replica?: SavedReplica;
}

/**
 * The text of format 1, or fields. Read from the database, these are all its fields. Otherwise they are those that a
 * change sets, where an empty value removes one.
 */
export type SavedReplica = string | { checksum: string; fields: [name: string, value: string][] };

/** By identity, the edits that are new or different, and `undefined` for those that are gone. */
export type EditChanges = ReadonlyMap<string, Edit | undefined>;

/** Up to this size, neither the order of the records nor the serial counts. Stored fingerprints rely on that form. */
const MAX_LISTED_RECORDS = 250_000;

export function fingerprintOf(table: RecordTable): string {
  if (table.recordCount > MAX_LISTED_RECORDS) return Bun.SHA256.hash(table.bytes, "hex");
  const lines = Array.from(table.records(), (record) => `${identityOf(record)} ${record.ttl}`);
  return Bun.SHA256.hash(lines.toSorted().join("\n"), "hex");
}

export function editsBetween(configured: RecordsByIdentity, served: RecordsByIdentity): Edits {
  const edits = new Map<string, Edit>();
  for (const [identity, record] of configured)
    if (!served.has(identity)) edits.set(identity, { kind: "deleted", record });
  for (const [identity, record] of served) {
    const original = configured.get(identity);
    if (original?.ttl !== record.ttl) edits.set(identity, { kind: original ? "retimed" : "added", record });
  }
  return edits;
}

export function sameEdit(a: Edit, b: Edit | undefined): boolean {
  return a.kind === b?.kind && a.record.ttl === b.record.ttl;
}

/**
 * Lays the edits over a zone that may have changed since they were made. Where the two conflict, the zone wins. Gives
 * the dynamic records that lost.
 */
export function merge(records: Records, fingerprint: string, overlay: Overlay): ResourceRecord[] {
  const configuredSerial = records.serial;
  const servers = [...records.set(records.origin, RecordType.NS).values()];
  const displaced: ResourceRecord[] = [];
  for (const { kind, record } of overlay.edits.values()) if (kind === "deleted") records.delete(record);
  for (const [identity, { kind, record }] of overlay.edits) {
    if (kind === "deleted") continue;
    const set = records.set(record.name, record.type);
    if (set.has(identity)) records.add(record);
    else if (kind === "retimed") continue;
    else if (records.clashes(record) || (isSingleton(record.type) && set.size > 0)) displaced.push(record);
    else records.add(record);
  }
  if (records.set(records.origin, RecordType.NS).size === 0) for (const server of servers) records.put(server);
  const least = fingerprint === overlay.fingerprint ? overlay.serial : nextSerial(overlay.serial);
  records.serial = isLater(configuredSerial, least) ? configuredSerial : least;
  return displaced;
}
