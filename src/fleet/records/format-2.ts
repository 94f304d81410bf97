/** A replica in format 2: a field for the serial, for each writer and for each edit, so that a change touches few. */
import * as v from "valibot";
import type { Name } from "../../wire/name.ts";
import { identityOf } from "../../zones/updates/records.ts";
import { applyDelta, type Delta, emptyReplica, replacedBy, type Replica } from "./replica.ts";
import { editIn, ROW, rowOf, SERIAL, VERSION } from "./rows.ts";

const SERIAL_FIELD = "serial";
const WRITER = "writer ";
const EDIT = "edit ";
/** The value that stands for a field's removal. */
const REMOVED = "";

/** A later one replaces an earlier one of the same name. */
export type Fields = [name: string, value: string][];

/** The edits come first: after a partial write, a record that is seen but missing would count as deleted. */
export function encodeDelta({ serial, edits, seen }: Delta): Fields {
  const fields: Fields = [];
  for (const [identity, edit] of edits) fields.push([EDIT + identity, edit ? JSON.stringify(rowOf(edit)) : REMOVED]);
  for (const [writer, at] of seen) fields.push([WRITER + writer, `${at ?? REMOVED}`]);
  if (serial !== undefined) fields.push([SERIAL_FIELD, `${serial}`]);
  return fields;
}

/** Throws if a field is damaged. */
export function decodeDelta(fields: Iterable<Fields[number]>, origin: Name): Delta {
  const delta: Delta = emptyReplica();
  for (const [name, value] of fields) {
    const parsed: unknown = value === REMOVED ? undefined : JSON.parse(value);
    if (name.startsWith(EDIT)) {
      const edit = parsed === undefined ? undefined : editIn(v.parse(ROW, parsed), origin);
      if (edit && EDIT + identityOf(edit.record) !== name) throw new Error("a record is under another's name");
      delta.edits.set(name.slice(EDIT.length), edit);
    } else if (name.startsWith(WRITER)) {
      delta.seen.set(name.slice(WRITER.length), v.parse(v.optional(VERSION.entries.at), parsed));
    } else if (name === SERIAL_FIELD) delta.serial = v.parse(SERIAL, parsed);
    else throw new Error("a field is unknown");
  }
  return delta;
}

export function decodeFormat2(fields: Iterable<Fields[number]>, origin: Name): Replica {
  const replica = emptyReplica();
  applyDelta(replica, decodeDelta(fields, origin));
  return replica;
}

/** The exclusive or of each field's hash, which a change can bring up to date from its own fields. */
export function checksumOf(delta: Delta): bigint {
  let checksum = 0n;
  for (const [name, value] of encodeDelta(delta))
    if (value !== REMOVED) checksum ^= Bun.hash.xxHash64(`${name}\n${value}`);
  return checksum;
}

export function checksumAfter(delta: Delta, replica: Replica, checksum: bigint): bigint {
  return checksum ^ checksumOf(replacedBy(delta, replica)) ^ checksumOf(delta);
}
