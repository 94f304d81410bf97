import { readU16, writeU16, writeU32 } from "../wire/bytes.ts";
import type { ExtendedError } from "../wire/edns.ts";
import { Flag, Header, HEADER_BYTES, Rcode } from "../wire/header.ts";
import { POINTER_TAG } from "../wire/name.ts";
import { denialData, type TypedData } from "../wire/rdata.ts";
import { Field } from "../wire/records.ts";
import { RecordClass, RecordType } from "../wire/types.ts";
import type { Answer, Source } from "./answer.ts";
import type { Query } from "./query.ts";

const POINTER_BYTES = 2;
/** A compressed owner and the fixed fields. */
export const RECORD_OVERHEAD_BYTES = POINTER_BYTES + Field.Data;
const NO_POINTERS: readonly number[] = [];

/** What a header says, beside its ID and its one question. */
interface TemplateHeader {
  flags: number;
  answers: number;
  authorities: number;
  additionals: number;
}

/** A local answer that is encoded once, and then copied behind each question. */
export class AnswerTemplate {
  constructor(
    private readonly source: Source,
    private readonly header: TemplateHeader,
    private readonly records: Uint8Array,
    /** Where in `records` the compression pointers are that move with the question's end. */
    private readonly pointers: readonly number[] = NO_POINTERS,
    /** Where the question ended when they were written. */
    private readonly questionEnd: number = 0,
  ) {}

  answer(query: Query, error?: ExtendedError): Answer {
    const { header, records, pointers } = this;
    const { questionEnd } = query;
    const answer = startAnswer(query, records.length, header.flags, header.answers).from(this.source, error);
    const { bytes } = answer;
    writeU16(bytes, Header.Authorities, header.authorities);
    writeU16(bytes, Header.Additionals, header.additionals);
    bytes.set(records, questionEnd);
    for (let i = 0; i < pointers.length; i++)
      writeU16(bytes, questionEnd + pointers[i], readU16(records, pointers[i]) + questionEnd - this.questionEnd);
    return answer;
  }
}

/** The header and the question, with room for the records, which the caller writes. */
export function startAnswer(query: Query, recordBytes: number, flags: number, answers: number): Answer {
  const answer = query.replyBuffer(query.questionEnd + recordBytes);
  const { bytes } = answer;
  answer.copyFrom(query.packet, 0, query.questionEnd);
  answer.length = query.questionEnd + recordBytes;
  for (let at = 0; at < HEADER_BYTES; at++) bytes[at] = 0;
  writeU16(bytes, Header.Flags, flags);
  writeU16(bytes, Header.Questions, 1);
  writeU16(bytes, Header.Answers, answers);
  return answer;
}

export interface TemplateParts {
  source: Source;
  ttl: number;
  rcode?: Rcode;
  /** Without any, NOERROR and NXDOMAIN get an SOA record, so that clients can cache the denial (RFC 2308 §3). */
  answers?: TypedData[];
}

/** A template that fits any name, since the name that is asked owns all its records. */
export function templateOf({ source, ttl, rcode = Rcode.NoError, answers = [] }: TemplateParts): AnswerTemplate {
  const denies = answers.length === 0 && (rcode === Rcode.NoError || rcode === Rcode.NxDomain);
  const records = denies ? [{ type: RecordType.SOA, data: denialData(ttl) }] : answers;
  const header = { flags: Flag.Response | rcode, answers: answers.length, authorities: Number(denies), additionals: 0 };
  return new AnswerTemplate(source, header, Buffer.concat(records.map((record) => encodeRecord(record, ttl))));
}

/** Its owner is the name at `ownerAt` in the message: the question's, or an ancestor of that. */
export function encodeRecord({ type, data }: TypedData, ttl: number, ownerAt: number = HEADER_BYTES): Uint8Array {
  const record = new Uint8Array(RECORD_OVERHEAD_BYTES + data.length);
  writeU16(record, 0, POINTER_TAG | ownerAt);
  writeU16(record, POINTER_BYTES + Field.Type, type);
  writeU16(record, POINTER_BYTES + Field.Class, RecordClass.IN);
  writeU32(record, POINTER_BYTES + Field.Ttl, ttl);
  writeU16(record, POINTER_BYTES + Field.DataLength, data.length);
  record.set(data, RECORD_OVERHEAD_BYTES);
  return record;
}
