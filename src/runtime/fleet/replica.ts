/**
 * A zone's dynamic records in a form whose copies can always be joined: an observed-remove set with a version
 * vector. Compare-and-set orders updates while Redis keeps its data. When it loses some, the instances may hold
 * different parts of the history, and this tells a record that a copy has deleted from one that it never saw.
 */
import * as v from "valibot";
import { foldByte, type Name, sameName, skipPlainName } from "../../wire/name.ts";
import { isServableData } from "../../wire/presentation.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import { isWithin } from "../../zones/updates/apply.ts";
import { type Edit, type Overlay, sameEdit } from "../../zones/updates/overlay.ts";
import { identityOf, isLater, nextSerial } from "../../zones/updates/records.ts";

/** Forgetting a writer loses no record. At worst, a copy that was away all that time brings a deleted one back. */
const MAX_IDLE_WRITERS = 1024;
/** Above the text of the most records that updates can add, with room for some 100,000 deletions. */
const MAX_TEXT_LENGTH = 32 << 20;

/** Names one change: the process that made it, and a number that only grows. */
export interface Stamp {
  writer: string;
  at: number;
}

type StampedEdit = Edit & Stamp;

export interface Replica {
  serial: number;
  /** By the record's identity. */
  edits: ReadonlyMap<string, StampedEdit>;
  /** Each writer's latest change that this copy reflects. */
  seen: ReadonlyMap<string, number>;
}

/** The replica after a change that left the zone with this overlay. */
export function revised(before: Replica | undefined, { serial, edits }: Overlay, stamp: Stamp): Replica {
  const stamped = edits.entries().map(([identity, edit]): [string, StampedEdit] => {
    const earlier = before?.edits.get(identity);
    return [identity, earlier !== undefined && sameEdit(edit, earlier) ? earlier : { ...edit, ...stamp }];
  });
  return { serial, edits: new Map(stamped), seen: new Map(before?.seen).set(stamp.writer, stamp.at) };
}

export function joined(a: Replica, b: Replica): Replica {
  const edits = new Map<string, StampedEdit>();
  for (const [one, other] of [
    [a, b],
    [b, a],
  ]) {
    for (const [identity, edit] of one.edits) {
      const isDeleted = (other.seen.get(edit.writer) ?? 0) >= edit.at && !holds(other, identity, edit);
      const rival = edits.get(identity);
      if (!isDeleted && (rival === undefined || byAge(rival, edit) < 0)) edits.set(identity, edit);
    }
  }
  const seen = new Map(a.seen);
  for (const [writer, at] of b.seen) seen.set(writer, Math.max(at, seen.get(writer) ?? 0));
  // Whoever has seen other records under a serial must get a later one.
  const serialFor = (copy: Replica): number =>
    copy.edits.size === edits.size && edits.entries().every(([identity, edit]) => holds(copy, identity, edit))
      ? copy.serial
      : nextSerial(copy.serial);
  return { serial: isLater(serialFor(a), serialFor(b)) ? serialFor(a) : serialFor(b), edits, seen };
}

function holds({ edits }: Replica, identity: string, stamp: Stamp): boolean {
  const edit = edits.get(identity);
  return edit !== undefined && byAge(edit, stamp) === 0;
}

function byAge(a: Stamp, b: Stamp): number {
  return a.at - b.at || compare(a.writer, b.writer);
}

function compare(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}

/** Equal replicas give equal text. */
export function encodeReplica({ serial, edits, seen }: Replica): string {
  const rows = [...edits]
    .toSorted(([oneIdentity, one], [otherIdentity, other]) => byAge(one, other) || compare(oneIdentity, otherIdentity))
    .map(([, { writer, at, kind, record }]) => {
      const { name, type, ttl, data } = record;
      return { writer, at, kind, name: name.toBase64(), type, ttl, data: data.toBase64() };
    });
  const active = new Set(rows.map(({ writer }) => writer));
  const writers = Array.from(seen, ([writer, at]) => ({ writer, at }))
    .toSorted((a, b) => byAge(b, a))
    .filter(({ writer }, rank) => rank < MAX_IDLE_WRITERS || active.has(writer));
  return JSON.stringify({ format: 1, serial, seen: writers, edits: rows });
}

const upTo = (most: number): v.GenericSchema<number> =>
  v.pipe(v.number(), v.integer(), v.minValue(0), v.maxValue(most));
const bytes = v.pipe(
  v.string(),
  v.transform((text) => Uint8Array.fromBase64(text)),
);
const STAMP = { writer: v.pipe(v.string(), v.maxLength(64)), at: upTo(2 ** 50) };
const EDIT = v.object({
  ...STAMP,
  kind: v.picklist(["added", "deleted", "retimed"]),
  name: bytes,
  type: upTo(0xffff),
  ttl: upTo(0xffff_ffff),
  data: bytes,
});
const STORED = v.pipe(
  v.string(),
  v.maxLength(MAX_TEXT_LENGTH),
  v.parseJson(),
  v.object({ format: v.literal(1), serial: upTo(0xffff_ffff), seen: v.array(v.object(STAMP)), edits: v.array(EDIT) }),
);

/** Throws unless every record is one that an update could have put in this zone. */
export function decodeReplica(text: string, origin: Name): Replica {
  const stored = v.parse(STORED, text);
  const edits = new Map<string, StampedEdit>();
  for (const { writer, at, kind, name, type, ttl, data } of stored.edits) {
    const isInZone = skipPlainName(name, 0, name.length) === name.length && isWithin(name, origin);
    const isMisplacedSoa = type === RecordType.SOA && !sameName(name, origin);
    if (!isInZone || isMisplacedSoa || !isServableData(type, data)) throw new Error("a record is malformed");
    const record = { name: name.map(foldByte), type, class: RecordClass.IN, ttl, data };
    edits.set(identityOf(record), { writer, at, kind, record });
  }
  return { serial: stored.serial, edits, seen: new Map(stored.seen.map(({ writer, at }) => [writer, at])) };
}
