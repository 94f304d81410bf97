/** A replica in format 1: one JSON text. */
import * as v from "valibot";
import type { Name } from "../../wire/name.ts";
import { identityOf } from "../../zones/updates/records.ts";
import { newestFirst, oldestFirst, type Replica } from "./replica.ts";
import { editIn, ROW, rowOf, SERIAL, VERSION } from "./rows.ts";

/** The releases that use this format treat a longer text as damaged, so none is written. One of theirs is read. */
const MAX_TEXT_LENGTH = 32 << 20;

const STORED = v.pipe(
  v.string(),
  v.parseJson(),
  v.object({ format: v.literal(1), serial: SERIAL, seen: v.array(VERSION), edits: v.array(ROW) }),
);

/** Equal replicas give equal text. Gives none if it would be too long. */
export function encodeFormat1({ serial, edits, seen }: Replica): string | undefined {
  const rows = Array.from(oldestFirst(edits).values(), rowOf);
  const text = JSON.stringify({ format: 1, serial, seen: newestFirst(seen), edits: rows });
  return text.length <= MAX_TEXT_LENGTH ? text : undefined;
}

/** Throws if it is damaged. */
export function decodeFormat1(text: string, origin: Name): Replica {
  const { serial, edits, seen } = v.parse(STORED, text);
  return {
    serial,
    edits: new Map(edits.map((row) => editIn(row, origin)).map((edit) => [identityOf(edit.record), edit])),
    seen: new Map(seen.map(({ writer, at }) => [writer, at])),
  };
}
