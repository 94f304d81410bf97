/** Finds a message's question and records without decoding them (RFC 1035 §4.1). */
import { copyOf, MalformedMessage, readU16, readU32 } from "./bytes.ts";
import { Flag, flagsOf, Header, HEADER_BYTES, isTruncated, QUESTION_TAIL_BYTES, Rcode, rcodeOf } from "./header.ts";
import { foldByte, MALFORMED, skipName, skipPlainName } from "./name.ts";

/** Offsets of a record's fields, from the end of its owner name. */
export const enum Field {
  Type = 0,
  Class = 2,
  Ttl = 4,
  DataLength = 8,
  Data = 10,
}

export const MAX_TTL = 0x7fff_ffff; // RFC 2181 §8
/** The minimum is an SOA's last field. */
export const SOA_MINIMUM_BYTES = 4;

const BARE_ERRORS = [Rcode.FormErr, Rcode.ServFail, Rcode.NotImp, Rcode.Refused, Rcode.NotAuth];

export type Section = "answers" | "authorities" | "additionals";

export const SECTIONS: readonly { section: Section; countAt: Header }[] = [
  { section: "answers", countAt: Header.Answers },
  { section: "authorities", countAt: Header.Authorities },
  { section: "additionals", countAt: Header.Additionals },
];

/** Where one record lies in its message. */
export interface RecordSpan {
  section: Section;
  type: number;
  class: number;
  ttl: number;
  start: number;
  ttlAt: number;
  dataAt: number;
  end: number;
}

/** The offset after the one question that a message must have, or `MALFORMED`. */
export function skipQuestion(message: Uint8Array, length: number): number {
  if (length < HEADER_BYTES || readU16(message, Header.Questions) !== 1) return MALFORMED;
  const nameEnd = skipPlainName(message, HEADER_BYTES, length - QUESTION_TAIL_BYTES);
  return nameEnd === MALFORMED ? MALFORMED : nameEnd + QUESTION_TAIL_BYTES;
}

/** The offset after the record whose fixed fields start at `fieldsAt`, or `MALFORMED`. */
export function skipFields(message: Uint8Array, fieldsAt: number, length: number): number {
  if (fieldsAt === MALFORMED || fieldsAt + Field.Data > length) return MALFORMED;
  const end = fieldsAt + Field.Data + readU16(message, fieldsAt + Field.DataLength);
  return end > length ? MALFORMED : end;
}

export function locateRecords(message: Uint8Array, length: number = message.length): RecordSpan[] {
  let start = skipQuestion(message, length);
  if (start === MALFORMED) throw new MalformedMessage("bad question");
  const spans: RecordSpan[] = [];
  for (let index = 0; index < SECTIONS.length; index++) {
    const { section, countAt } = SECTIONS[index];
    for (let left = readU16(message, countAt); left > 0; left--) {
      const at = skipName(message, start, length);
      const end = skipFields(message, at, length);
      if (end === MALFORMED) throw new MalformedMessage("bad record");
      spans.push({
        section,
        type: readU16(message, at + Field.Type),
        class: readU16(message, at + Field.Class),
        ttl: readU32(message, at + Field.Ttl),
        start,
        ttlAt: at + Field.Ttl,
        dataAt: at + Field.Data,
        end,
      });
      start = end;
    }
  }
  return spans;
}

/**
 * Whether `reply` answers `query`: the same ID, opcode, name, type and class (RFC 5452 §9.1). Some servers leave the
 * question out of an error or a truncated reply, which can then say nothing else.
 */
export function isReplyTo(query: Uint8Array, reply: Uint8Array, id: number = readU16(query, Header.Id)): boolean {
  if (reply.length < HEADER_BYTES || readU16(reply, Header.Id) !== id) return false;
  if (((flagsOf(reply) ^ flagsOf(query)) & (Flag.Response | Flag.OpcodeMask)) !== Flag.Response) return false;
  if (lacksQuestion(reply)) return isTruncated(reply) || BARE_ERRORS.includes(rcodeOf(reply));
  const end = skipQuestion(query, query.length);
  if (end === MALFORMED || skipQuestion(reply, reply.length) !== end) return false;
  const nameEnd = end - QUESTION_TAIL_BYTES;
  for (let at = HEADER_BYTES; at < nameEnd; at++)
    if (query[at] !== reply[at] && foldByte(query[at]) !== foldByte(reply[at])) return false;
  return readU32(query, nameEnd) === readU32(reply, nameEnd);
}

/** A reply that has passed `isReplyTo`. If it lacks the question, that is put in the place of whatever it had. */
export function withQuestion(query: Uint8Array, reply: Uint8Array): Uint8Array {
  if (!lacksQuestion(reply)) return reply;
  const whole = copyOf(query, 0, skipQuestion(query, query.length)).fill(0, Header.Answers, HEADER_BYTES);
  whole.set(copyOf(reply, 0, Header.Questions));
  return whole;
}

function lacksQuestion(reply: Uint8Array): boolean {
  return reply.length === HEADER_BYTES || readU16(reply, Header.Questions) === 0;
}
