/** The one place where an answer becomes a reply to a particular client. */
import type { Config } from "../config/schema.ts";
import { type Answer, Source } from "../query/answer.ts";
import { copyWords } from "../query/packet.ts";
import type { Query } from "../query/query.ts";
import { readU16, wordsFor, writeU16 } from "../wire/bytes.ts";
import {
  appendOpt,
  appendOption,
  type EdnsOption,
  encodeExtendedError,
  Opt,
  OPTION_HEADER_BYTES,
  OptionCode,
} from "../wire/edns.ts";
import { Flag, flagsOf, Header, HEADER_BYTES, MAX_MESSAGE_BYTES } from "../wire/header.ts";
import { locateRecords } from "../wire/records.ts";

const ECHOED_FLAGS = Flag.OpcodeMask | Flag.RecursionDesired | Flag.CheckingDisabled;
const ANSWER_FLAGS = Flag.Authoritative | Flag.Truncated | Flag.RcodeMask;

export type FinishSettings = Pick<Config, "max_udp_size" | "extended_errors">;

/**
 * Sets the ID, the question's case, the flags and this client's OPT record, and cuts what does not fit.
 * `reserved` bytes are left free for a signature.
 */
export function finish(query: Query, answer: Answer, settings: FinishSettings, reserved: number = 0): Answer {
  if (answer.source === Source.Dropped) return answer;
  const size = query.protocol === "udp" ? Math.min(query.udpSize, settings.max_udp_size) : MAX_MESSAGE_BYTES;
  const limit = size - reserved;
  const optBytes = query.hasEdns ? query.replyOptions.reduce(addOptionBytes, Opt.Options) : 0;
  const length = answer.length + optBytes <= limit ? answer.length : shortenedLength(query, answer, limit - optBytes);
  const error = query.hasEdns && settings.extended_errors ? errorOption(answer, limit - optBytes - length) : undefined;

  const reply = query.replyBuffer(length + optBytes + (error === undefined ? 0 : OPTION_HEADER_BYTES + error.length));
  const { bytes } = reply;
  if (reply !== answer) {
    copyWords(answer.words, 0, reply.words, 0, wordsFor(length));
    reply.from(answer.source, answer.error);
  }
  if (length < answer.length) dropCutRecords(bytes, length === query.questionEnd);
  reply.length = length;

  writeU16(bytes, Header.Id, readU16(query.packet.bytes, Header.Id));
  writeU16(bytes, Header.Flags, replyFlags(query, reply));
  echoQuestion(query, reply);
  if (query.hasEdns) {
    reply.length = appendOpt(bytes, length, settings.max_udp_size, query.dnssecOk);
    bytes[length + Opt.ExtendedRcode] = answer.extendedRcode;
    for (const { code, data } of query.replyOptions) reply.length = appendOption(bytes, length, code, data);
    if (error !== undefined) reply.length = appendOption(bytes, length, OptionCode.ExtendedError, error);
  }
  return reply;
}

function addOptionBytes(bytes: number, { data }: EdnsOption): number {
  return bytes + OPTION_HEADER_BYTES + data.length;
}

function replyFlags(query: Query, reply: Answer): number {
  // RFC 6840 §5.8: AD goes only to a client that shows that it understands it.
  const authentic = query.dnssecOk ? Flag.AuthenticData : query.flags & Flag.AuthenticData;
  const recursion = reply.source === Source.Rejected || query.outsider ? 0 : Flag.RecursionAvailable;
  return Flag.Response | recursion | (query.flags & ECHOED_FLAGS) | (flagsOf(reply.bytes) & (ANSWER_FLAGS | authentic));
}

/** Byte for byte, since some clients vary the case to detect spoofing. The type and class are equal already. */
function echoQuestion(query: Query, reply: Answer): void {
  const first = wordsFor(HEADER_BYTES);
  copyWords(query.packet.words, first, reply.words, first, (query.questionEnd >> 2) - first);
}

/** Additional records can go unannounced (RFC 2181 §9). If that is not enough, only the question is left. */
function shortenedLength(query: Query, answer: Answer, room: number): number {
  const extras = locateRecords(answer.bytes, answer.length).find((record) => record.section === "additionals");
  return extras !== undefined && extras.start <= room ? extras.start : query.questionEnd;
}

function dropCutRecords(bytes: Uint8Array, allOfThem: boolean): void {
  bytes.fill(0, allOfThem ? Header.Answers : Header.Additionals, HEADER_BYTES);
  if (allOfThem) writeU16(bytes, Header.Flags, flagsOf(bytes) | Flag.Truncated);
}

/** An extended error is the first thing to go when space is short (RFC 8914 §3). */
function errorOption({ error }: Answer, room: number): Uint8Array | undefined {
  const data = error && encodeExtendedError(error);
  return data !== undefined && OPTION_HEADER_BYTES + data.length <= room ? data : undefined;
}
