/** An edit as JSON, which is the same in formats 1 and 2. */
import * as v from "valibot";
import { isWithin } from "../../wire/ancestry.ts";
import { foldByte, type Name, sameName, skipPlainName } from "../../wire/name.ts";
import { isServableData } from "../../wire/presentation.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import type { VersionedEdit } from "./replica.ts";

const upTo = (most: number): v.GenericSchema<number> =>
  v.pipe(v.number(), v.integer(), v.minValue(0), v.maxValue(most));

export const SERIAL = upTo(0xffff_ffff);
export const VERSION = v.object({ writer: v.pipe(v.string(), v.maxLength(64)), at: upTo(2 ** 50) });
export const ROW = v.object({
  ...VERSION.entries,
  kind: v.picklist(["added", "deleted", "retimed"]),
  name: v.string(),
  type: upTo(0xffff),
  ttl: upTo(0xffff_ffff),
  data: v.string(),
});

type Row = v.InferOutput<typeof ROW>;

export function rowOf({ writer, at, kind, record: { name, type, ttl, data } }: VersionedEdit): Row {
  return { writer, at, kind, name: name.toBase64(), type, ttl, data: data.toBase64() };
}

/** Throws unless the record is one that an update could have put in this zone. */
export function editIn(row: Row, origin: Name): VersionedEdit {
  const { writer, at, kind, type, ttl } = row;
  const [name, data] = [Uint8Array.fromBase64(row.name), Uint8Array.fromBase64(row.data)];
  const isInZone = skipPlainName(name, 0, name.length) === name.length && isWithin(name, origin);
  const isMisplacedSoa = type === RecordType.SOA && !sameName(name, origin);
  if (!isInZone || isMisplacedSoa || !isServableData(type, data)) throw new Error("a record is malformed");
  return { writer, at, kind, record: { name: name.map(foldByte), type, class: RecordClass.IN, ttl, data } };
}
