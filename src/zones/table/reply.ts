/** Answers straight from a table's bytes, so that a hit takes no memory however many names are asked for. */
import { type Answer, Source } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import { startAnswer } from "../../query/template.ts";
import { writeU16 } from "../../wire/bytes.ts";
import { HEADER_BYTES } from "../../wire/header.ts";
import { POINTER_TAG } from "../../wire/name.ts";
import { RecordClass } from "../../wire/types.ts";
import { recordEnd, SetField } from "./layout.ts";
import { copyBytes } from "./storage.ts";
import type { RecordTable } from "./table.ts";

/** What a record lacks in the table: a pointer to the question's name, its type and its class. */
const enum Head {
  Owner = 0,
  Type = 2,
  Class = 4,
  Bytes = 6,
}

/** A set under the name that was asked. Names in its data stay uncompressed. It must fit in a message. */
export function setAnswer(query: Query, flags: number, table: RecordTable, set: number): Answer {
  const from = table.bytes;
  const type = table.typeOf(set);
  const count = table.countOf(set);
  const start = set + SetField.Records;
  const end = table.endOf(set);
  const answer = startAnswer(query, count * Head.Bytes + end - start, flags, count).from(Source.Local);
  const { bytes } = answer;
  let at = query.questionEnd;
  for (let record = start; record < end;) {
    const next = recordEnd(from, record);
    writeU16(bytes, at + Head.Owner, POINTER_TAG | HEADER_BYTES);
    writeU16(bytes, at + Head.Type, type);
    writeU16(bytes, at + Head.Class, RecordClass.IN);
    at = copyBytes(from, record, next, bytes, at + Head.Bytes);
    record = next;
  }
  return answer;
}
