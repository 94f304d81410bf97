/** Updates are kept as their difference from the configured zone, so that the zone can be edited under them. */
import type { ResourceRecord } from "../../wire/message.ts";
import { RecordType } from "../../wire/types.ts";
import type { ZoneData } from "../zone-data.ts";
import { isLater, isSingleton, nextSerial, Records, type RecordSet } from "./records.ts";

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
  replica?: string;
}

export function fingerprintOf(configured: RecordSet): string {
  const lines = [...configured].map(([identity, { ttl }]) => `${identity} ${ttl}`);
  return Bun.SHA256.hash(lines.toSorted().join("\n"), "hex");
}

export function editsBetween(configured: RecordSet, served: RecordSet): Edits {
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

export interface Merged {
  records: Records;
  /** Dynamic records that cannot stand beside the configured ones. */
  displaced: ResourceRecord[];
}

/** Lays the edits over a zone that may have changed since they were made. Where the two conflict, the zone wins. */
export function merge(zone: ZoneData, fingerprint: string, overlay: Overlay): Merged {
  const records = new Records(zone.origin, zone.records);
  const configuredSerial = records.serial;
  const servers = [...records.set(zone.origin, RecordType.NS).values()];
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
  if (records.set(zone.origin, RecordType.NS).size === 0) for (const server of servers) records.put(server);
  const least = fingerprint === overlay.fingerprint ? overlay.serial : nextSerial(overlay.serial);
  records.serial = isLater(configuredSerial, least) ? configuredSerial : least;
  return { records, displaced };
}
