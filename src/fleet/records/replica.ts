/**
 * A zone's dynamic records in a form whose copies can always be joined: an observed-remove set with a version
 * vector. Compare-and-set orders updates while Redis keeps its data. When it loses some, the instances may hold
 * different parts of the history, and this tells a record that a copy has deleted from one that it never saw.
 */
import type { Edit } from "../../zones/updates/overlay.ts";
import { isLater, nextSerial } from "../../zones/updates/records.ts";

/** Forgetting a writer loses no record. At worst, a copy that was away all that time brings a deleted one back. */
const MAX_IDLE_WRITERS = 1024;

/** Names one change: the process that made it, and a number that only grows. */
export interface Version {
  writer: string;
  at: number;
}

export type VersionedEdit = Edit & Version;

export interface Replica {
  /** None until the zone's first change. */
  serial: number | undefined;
  /** By the record's identity. */
  edits: Map<string, VersionedEdit>;
  /** Each writer's latest change that this copy reflects. */
  seen: Map<string, number>;
}

/** What differs from one replica to the next. An entry without a value is removed. */
export interface Delta {
  serial: number | undefined;
  edits: Map<string, VersionedEdit | undefined>;
  seen: Map<string, number | undefined>;
}

export function emptyReplica(): Replica {
  return { serial: undefined, edits: new Map(), seen: new Map() };
}

export function isEmpty({ serial, edits, seen }: Delta): boolean {
  return serial === undefined && edits.size === 0 && seen.size === 0;
}

/** The delta for a change that a writer makes to a replica. */
export function deltaOf(edits: Iterable<[string, Edit | undefined]>, serial: number, version: Version): Delta {
  const delta: Delta = { serial, edits: new Map(), seen: new Map([[version.writer, version.at]]) };
  for (const [identity, edit] of edits)
    delta.edits.set(identity, edit && { kind: edit.kind, record: edit.record, ...version });
  return delta;
}

export function applyDelta(replica: Replica, { serial, edits, seen }: Delta): void {
  replica.serial = serial ?? replica.serial;
  assign(replica.edits, edits);
  assign(replica.seen, seen);
}

function assign<Value>(map: Map<string, Value>, changes: Map<string, Value | undefined>): void {
  for (const [key, value] of changes) {
    if (value === undefined) map.delete(key);
    else map.set(key, value);
  }
}

/** The part of a replica that a delta would overwrite. */
export function replacedBy({ serial, edits, seen }: Delta, replica: Replica): Delta {
  return {
    serial: serial === undefined ? undefined : replica.serial,
    edits: new Map(edits.keys().map((identity) => [identity, replica.edits.get(identity)])),
    seen: new Map(seen.keys().map((writer) => [writer, replica.seen.get(writer)])),
  };
}

export function deltaBetween(from: Replica, to: Replica): Delta {
  return {
    serial: from.serial === to.serial ? undefined : to.serial,
    edits: differences(from.edits, to.edits, (a, b) => byAge(a, b) === 0),
    seen: differences(from.seen, to.seen, Object.is),
  };
}

function differences<Value>(
  from: Map<string, Value>,
  to: Map<string, Value>,
  same: (a: Value, b: Value) => boolean,
): Map<string, Value | undefined> {
  const changes = new Map<string, Value | undefined>();
  for (const key of from.keys()) if (!to.has(key)) changes.set(key, undefined);
  for (const [key, value] of to) {
    const before = from.get(key);
    if (before === undefined || !same(before, value)) changes.set(key, value);
  }
  return changes;
}

export function joined(a: Replica, b: Replica): Replica {
  const edits = new Map<string, VersionedEdit>();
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
  // One serial must never stand for two different sets of records.
  const serialFor = (copy: Replica): number | undefined => {
    const isCurrent = copy.edits.size === edits.size && edits.entries().every((entry) => holds(copy, ...entry));
    return isCurrent || copy.serial === undefined ? copy.serial : nextSerial(copy.serial);
  };
  const both = { serial: laterOf(serialFor(a), serialFor(b)), edits, seen };
  for (const writer of idleWriters(both)) seen.delete(writer);
  return both;
}

/** The writers to forget: the oldest past the limit, unless a record of theirs is left. */
export function idleWriters({ edits, seen }: Replica): string[] {
  if (seen.size <= MAX_IDLE_WRITERS) return [];
  const active = new Set(edits.values().map(({ writer }) => writer));
  return newestFirst(seen)
    .slice(MAX_IDLE_WRITERS)
    .flatMap(({ writer }) => (active.has(writer) ? [] : [writer]));
}

export function newestFirst(seen: Replica["seen"]): Version[] {
  return Array.from(seen, ([writer, at]) => ({ writer, at })).toSorted((a, b) => byAge(b, a));
}

/** Every instance applies the edits in this order, so all resolve a conflict alike. */
export function oldestFirst(edits: Replica["edits"]): Replica["edits"] {
  return new Map([...edits].toSorted(([a, one], [b, other]) => byAge(one, other) || compare(a, b)));
}

function laterOf(a: number | undefined, b: number | undefined): number | undefined {
  return b === undefined || (a !== undefined && isLater(a, b)) ? a : b;
}

function holds({ edits }: Replica, identity: string, version: Version): boolean {
  const edit = edits.get(identity);
  return edit !== undefined && byAge(edit, version) === 0;
}

function byAge(a: Version, b: Version): number {
  return a.at - b.at || compare(a.writer, b.writer);
}

function compare(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}
