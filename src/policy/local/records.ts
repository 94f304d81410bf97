import { type Answer, Source } from "../../query/answer.ts";
import { type AnswerTemplate, templateOf } from "../../query/template.ts";
import type { Query } from "../../query/query.ts";
import { readU16 } from "../../wire/bytes.ts";
import { Header } from "../../wire/header.ts";
import type { TypedData } from "../../wire/rdata.ts";
import { RecordType } from "../../wire/types.ts";

/** One name's addresses, or its one PTR record. The types that it lacks get NODATA. */
export class LocalRecords {
  /** By type, each encoded when it is first asked for. */
  #templates: Map<number, AnswerTemplate> | undefined = undefined;

  constructor(
    private readonly records: TypedData[],
    private readonly ttl: number,
  ) {}

  answer(query: Query): Answer {
    const type = this.#typeFor(query.type);
    return withAnyFirst(query, (this.#templates?.get(type) ?? this.#encode(type)).answer(query));
  }

  /** All missing types count as one, so that a client cannot make a denial be kept for each. */
  #typeFor(asked: number): number {
    const { records } = this;
    // RFC 8482 §4.1: one set is enough for ANY.
    if (asked === RecordType.ANY && records.length > 0) return records[0].type;
    for (let i = 0; i < records.length; i++) if (records[i].type === asked) return asked;
    return RecordType.NULL;
  }

  #encode(type: number): AnswerTemplate {
    const answers = this.records.filter((record) => record.type === type);
    const template = templateOf({ source: Source.Local, ttl: this.ttl, answers });
    (this.#templates ??= new Map()).set(type, template);
    return template;
  }
}

/** Clients take the first address, so one at random changes places with it. The records are all of one size. */
export function withAnyFirst({ questionEnd }: Query, answer: Answer): Answer {
  const { bytes, length } = answer;
  const count = readU16(bytes, Header.Answers);
  if (count < 2) return answer;
  const size = (length - questionEnd) / count;
  const distance = size * ((Math.random() * count) | 0);
  for (let at = questionEnd; at < questionEnd + size; at++) {
    const byte = bytes[at];
    bytes[at] = bytes[at + distance];
    bytes[at + distance] = byte;
  }
  return answer;
}
