/** The one place where an answer becomes a reply to a particular client. */
import type { Config } from "../config/schema.ts";
import type { Cookies } from "../clients/abuse/cookies.ts";
import { type Answer, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { readU16, writeU16 } from "../wire/bytes.ts";
import { RecordCursor } from "../wire/cursor.ts";
import {
  appendOpt,
  appendOption,
  appendPadding,
  encodeExtendedError,
  NO_OPTION,
  Opt,
  OPTION_HEADER_BYTES,
  OptionCode,
} from "../wire/edns.ts";
import {
  Flag,
  flagsOf,
  Header,
  HEADER_BYTES,
  MAX_MESSAGE_BYTES,
  QUESTION_TAIL_BYTES,
  Rcode,
  rcodeOf,
} from "../wire/header.ts";
import { locateRecords, type RecordSpan } from "../wire/records.ts";
import { hasInDomainGlue } from "../wire/referral.ts";
import { RecordType } from "../wire/types.ts";
import { shuffleAddresses } from "./shuffle.ts";

const ECHOED_FLAGS = Flag.OpcodeMask | Flag.RecursionDesired | Flag.CheckingDisabled;
const ANSWER_FLAGS = Flag.Authoritative | Flag.Truncated | Flag.RcodeMask;
/** RFC 8467 §4.1. */
const PADDING_BLOCK = 468;

const cursor = new RecordCursor();

export interface FinishSettings extends Pick<Config, "max_udp_size" | "extended_errors" | "cache_rotate"> {
  /** `instance_name`. */
  nsid: Uint8Array | undefined;
  cookies: Cookies | undefined;
}

/**
 * Sets the ID, the question's case, the flags and this client's OPT record, and cuts what does not fit.
 * `reserved` bytes are left free for a signature.
 */
export function finish(query: Query, answer: Answer, settings: FinishSettings, reserved: number = 0): Answer {
  if (answer.source === Source.Dropped) return answer;
  const isUdp = query.protocol === "udp";
  const size = (isUdp ? Math.min(query.udpSize, settings.max_udp_size) : MAX_MESSAGE_BYTES) - reserved;
  // The address may be forged, so a refusal is no larger than the query. Its question and echoed options always fit.
  const questionOnly = isUdp && isRefusal(answer);
  const limit = questionOnly ? Math.min(size, query.packet.length) : size;

  const { hasEdns, replyOptions } = query;
  let optBytes = hasEdns ? Opt.Options : 0;
  for (let at = 0; at < replyOptions.length; at++) optBytes += optionBytes(replyOptions[at].data);
  const cookie = ifFits(settings.cookies?.replyTo(query), limit - query.questionEnd - optBytes);
  optBytes += optionBytes(cookie);
  let length = questionOnly ? query.questionEnd : answer.length;
  if (!questionOnly && length > limit - optBytes) length = shortenedLength(query, answer, limit - optBytes);
  // An extended error never displaces a record (RFC 8914 §3).
  const explained = hasEdns && settings.extended_errors ? answer.error : undefined;
  const error = ifFits(explained && encodeExtendedError(explained), limit - length - optBytes);
  optBytes += optionBytes(error);
  const nsid = settings.nsid && wantsNsid(query, answer) ? ifFits(settings.nsid, limit - length - optBytes) : undefined;
  optBytes += optionBytes(nsid);
  const padding = wantsPadding(query) ? paddingBytes(length + optBytes + reserved) : 0;

  const reply = query.replyBuffer(length + optBytes + padding);
  const { bytes } = reply;
  if (reply !== answer) {
    reply.copyFrom(answer, 0, length);
    reply.from(answer.source, answer.error).copyUpstreamFrom(answer);
    reply.extendedRcode = answer.extendedRcode;
    reply.security = answer.security;
  }
  if (questionOnly) bytes.fill(0, Header.Answers, HEADER_BYTES);
  else if (length < answer.length) dropCutRecords(bytes, query.questionEnd, length);
  reply.length = length;

  writeU16(bytes, Header.Id, readU16(query.packet.bytes, Header.Id));
  writeU16(bytes, Header.Flags, replyFlags(query, reply));
  echoQuestion(query, reply);
  // Earlier stages share an answer's bytes between clients, so it is shuffled only here.
  if (settings.cache_rotate && reply.isRemote && (query.type === RecordType.A || query.type === RecordType.AAAA))
    shuffleAddresses(bytes, query.questionEnd, query.type);
  if (hasEdns) {
    reply.length = appendOpt(bytes, length, settings.max_udp_size, query.dnssecOk);
    bytes[length + Opt.ExtendedRcode] = answer.extendedRcode;
    for (let at = 0; at < replyOptions.length; at++) {
      reply.length = appendOption(bytes, length, replyOptions[at].code, replyOptions[at].data);
    }
    if (cookie !== undefined) reply.length = appendOption(bytes, length, OptionCode.Cookie, cookie);
    if (error !== undefined) reply.length = appendOption(bytes, length, OptionCode.ExtendedError, error);
    if (nsid !== undefined) reply.length = appendOption(bytes, length, OptionCode.Nsid, nsid);
    if (padding > 0) reply.length = appendPadding(bytes, length, padding - OPTION_HEADER_BYTES);
  }
  return reply;
}

function isRefusal({ source, bytes }: Answer): boolean {
  return source === Source.Rejected || source === Source.Limited || rcodeOf(bytes) === Rcode.Refused;
}

/** RFC 5001 §2.2. A refusal carries no NSID. */
function wantsNsid(query: Query, answer: Answer): boolean {
  return query.optionAt(OptionCode.Nsid) !== NO_OPTION && !isRefusal(answer);
}

/** RFC 7830 §4, §6: only for a client that pads, and only under encryption. */
function wantsPadding(query: Query): boolean {
  return query.protocol !== "udp" && query.protocol !== "tcp" && query.optionAt(OptionCode.Padding) !== NO_OPTION;
}

/** The size of the option, with its header, that fills a message's last block. Zero if there is no room for one. */
function paddingBytes(length: number): number {
  const blocks = Math.ceil((length + OPTION_HEADER_BYTES) / PADDING_BLOCK);
  const bytes = Math.min(blocks * PADDING_BLOCK, MAX_MESSAGE_BYTES) - length;
  return bytes < OPTION_HEADER_BYTES ? 0 : bytes;
}

function optionBytes(data: Uint8Array | undefined): number {
  return data === undefined ? 0 : OPTION_HEADER_BYTES + data.length;
}

function ifFits(data: Uint8Array | undefined, room: number): Uint8Array | undefined {
  return optionBytes(data) <= room ? data : undefined;
}

function replyFlags(query: Query, reply: Answer): number {
  // RFC 6840 §5.8: AD goes only to a client that shows that it understands it.
  const authentic = query.dnssecOk ? Flag.AuthenticData : query.flags & Flag.AuthenticData;
  const recursion = reply.source === Source.Rejected || query.outsider ? 0 : Flag.RecursionAvailable;
  return Flag.Response | recursion | (query.flags & ECHOED_FLAGS) | (flagsOf(reply.bytes) & (ANSWER_FLAGS | authentic));
}

/** Byte for byte, since some clients vary the case to detect spoofing. The type and class are equal already. */
function echoQuestion(query: Query, reply: Answer): void {
  reply.copyFrom(query.packet, HEADER_BYTES, Math.max(HEADER_BYTES, query.questionEnd - QUESTION_TAIL_BYTES));
}

/** Optional records can be cut without setting TC (RFC 2181 §9). If that is not enough, only the question is left. */
function shortenedLength(query: Query, answer: Answer, room: number): number {
  const records = locateRecords(answer.bytes, answer.length);
  if (hasInDomainGlue(answer.bytes, records)) return query.questionEnd; // RFC 9471 §3.1
  const extras = records.find((record) => record.section === "additionals");
  if (extras !== undefined && extras.start <= room) return extras.start;
  const authority = records.find((record) => record.section === "authorities");
  const mayGo = authority !== undefined && authority.start <= room && !needsAuthority(query, records);
  return mayGo ? authority.start : query.questionEnd;
}

/** A denial or a referral lies in the authority section, and so does the proof for a wildcard (RFC 4035 §3.1.3.3). */
function needsAuthority(query: Query, records: RecordSpan[]): boolean {
  const isAnswered = records.some(({ section, type }) => section === "answers" && type === query.type);
  return !isAnswered || records.some(({ type }) => type === RecordType.NSEC || type === RecordType.NSEC3);
}

/** Corrects the header of a message that is cut at the start of a section. */
function dropCutRecords(bytes: Uint8Array, questionEnd: number, length: number): void {
  if (length === questionEnd) {
    bytes.fill(0, Header.Answers, HEADER_BYTES);
    return writeU16(bytes, Header.Flags, flagsOf(bytes) | Flag.Truncated);
  }
  cursor.overAnswers(bytes, questionEnd);
  while (cursor.next(bytes));
  bytes.fill(0, cursor.end === length ? Header.Authorities : Header.Additionals, HEADER_BYTES);
}
