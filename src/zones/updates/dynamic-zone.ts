import { Rcode } from "../../wire/header.ts";
import type { ResourceRecord } from "../../wire/message.ts";
import type { ZoneData } from "../zone-data.ts";
import { applyUpdate } from "./apply.ts";
import { type Edits, editsBetween, fingerprintOf, merge, type Overlay, sameEdit } from "./overlay.ts";
import { nextSerial, Records, type RecordSet } from "./records.ts";
import { Rejection, type UpdateRequest } from "./request.ts";

const MAX_ADDED_RECORDS = 10_000;
const MAX_ADDED_BYTES = 4 << 20;

/** One state of a zone that takes updates. An update gives a new one, so a failure at any step changes nothing. */
export class DynamicZone {
  /** With its dynamic records. */
  readonly data: ZoneData;
  readonly overlay: Overlay;

  static of(zone: ZoneData, overlay: Overlay | undefined): { zone: DynamicZone; displaced: ResourceRecord[] } {
    const plain = new Records(zone.origin, zone.records);
    const configured = plain.byIdentity();
    const fingerprint = fingerprintOf(configured);
    const { records, displaced } = overlay ? merge(zone, fingerprint, overlay) : { records: plain, displaced: [] };
    return { zone: new DynamicZone(zone, configured, fingerprint, records, overlay?.replica), displaced };
  }

  private constructor(
    zone: ZoneData,
    private readonly configured: RecordSet,
    fingerprint: string,
    records: Records,
    replica?: string,
  ) {
    const served = records.byIdentity();
    this.data = { ...zone, records: [...served.values()] };
    this.overlay = { edits: editsBetween(configured, served), serial: records.serial, fingerprint, replica };
  }

  /** The same configured zone under other edits. */
  withOverlay(overlay: Overlay): DynamicZone {
    return DynamicZone.of({ ...this.data, records: [...this.configured.values()] }, overlay).zone;
  }

  /** Gives this same zone if the update changes nothing. Throws a `Rejection`. */
  updated(request: UpdateRequest): DynamicZone {
    const { edits, serial, fingerprint } = this.overlay;
    const records = new Records(this.data.origin, this.data.records);
    applyUpdate(records, request);
    // RFC 2136 §3.6: the serial advances, unless the update has seen to that itself.
    const setsSerial = records.serial !== serial;
    if (!setsSerial) records.serial = nextSerial(serial);
    const next = new DynamicZone(this.data, this.configured, fingerprint, records);
    checkSize(next.overlay.edits);
    return setsSerial || !sameEdits(edits, next.overlay.edits) ? next : this;
  }
}

function sameEdits(a: Edits, b: Edits): boolean {
  return a.size === b.size && a.entries().every(([identity, edit]) => sameEdit(edit, b.get(identity)));
}

function checkSize(edits: Edits): void {
  const added = [...edits.values()].filter(({ kind }) => kind === "added");
  const bytes = added.reduce((sum, { record }) => sum + record.name.length + record.data.length, 0);
  if (added.length <= MAX_ADDED_RECORDS && bytes <= MAX_ADDED_BYTES) return;
  throw new Rejection(
    Rcode.Refused,
    `a zone holds at most ${MAX_ADDED_RECORDS} dynamic records, of ${MAX_ADDED_BYTES >> 20} MiB in all`,
  );
}
