import { writeU16, writeU32 } from "../wire/bytes.ts";
import type { ExtendedError } from "../wire/edns.ts";
import { Flag, Header, HEADER_BYTES, Rcode } from "../wire/header.ts";
import { POINTER_TAG } from "../wire/name.ts";
import { denialData, type TypedData } from "../wire/rdata.ts";
import { Field } from "../wire/records.ts";
import { RecordClass, RecordType } from "../wire/types.ts";
import type { Answer, Source } from "./answer.ts";
import type { Query } from "./query.ts";

const POINTER_BYTES = 2;

export interface CannedParts {
  source: Source;
  ttl: number;
  rcode?: Rcode;
  /** Without any, NOERROR and NXDOMAIN get an SOA record, so that clients can cache the denial (RFC 2308 §3). */
  answers?: TypedData[];
}

/** A local answer that is encoded once and fits any name, since its records are owned by the question's. */
export class Canned {
  readonly #source: Source;
  readonly #header = new Uint8Array(HEADER_BYTES);
  readonly #records: Uint8Array;

  constructor({ source, ttl, rcode = Rcode.NoError, answers = [] }: CannedParts) {
    const denies = answers.length === 0 && (rcode === Rcode.NoError || rcode === Rcode.NxDomain);
    const records = denies ? [{ type: RecordType.SOA, data: denialData(ttl) }] : answers;
    this.#source = source;
    this.#records = Buffer.concat(records.map((record) => encodeRecord(record, ttl)));
    writeU16(this.#header, Header.Flags, Flag.Response | rcode);
    writeU16(this.#header, Header.Questions, 1);
    writeU16(this.#header, denies ? Header.Authorities : Header.Answers, records.length);
  }

  answer(query: Query, error?: ExtendedError): Answer {
    const length = query.questionEnd + this.#records.length;
    const answer = query.replyBuffer(length).from(this.#source, error);
    answer.copyFrom(query.packet, 0, query.questionEnd);
    answer.bytes.set(this.#header);
    answer.bytes.set(this.#records, query.questionEnd);
    answer.length = length;
    return answer;
  }
}

/** Its owner is the name at `ownerAt` in the message: the question's, or an ancestor of that. */
export function encodeRecord({ type, data }: TypedData, ttl: number, ownerAt: number = HEADER_BYTES): Uint8Array {
  const record = new Uint8Array(POINTER_BYTES + Field.Data + data.length);
  writeU16(record, 0, POINTER_TAG | ownerAt);
  writeU16(record, POINTER_BYTES + Field.Type, type);
  writeU16(record, POINTER_BYTES + Field.Class, RecordClass.IN);
  writeU32(record, POINTER_BYTES + Field.Ttl, ttl);
  writeU16(record, POINTER_BYTES + Field.DataLength, data.length);
  record.set(data, POINTER_BYTES + Field.Data);
  return record;
}
