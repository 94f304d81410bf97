/** The OPT record and its options (RFC 6891 §6.1). */
import { readU16, writeU16 } from "./bytes.ts";
import { Flag, Header, HEADER_BYTES, QUESTION_TAIL_BYTES } from "./header.ts";
import type { Question } from "./message.ts";
import type { Name } from "./name.ts";
import { Field, locateRecords, skipQuestion } from "./records.ts";
import { RecordClass, RecordType } from "./types.ts";

/** What a client without EDNS takes over UDP, and the least that one with it may ask for. */
export const CLASSIC_UDP_BYTES = 512;
/** Fits the smallest IPv6 link, so it is never fragmented. */
export const SAFE_UDP_BYTES = 1232;

/** Offsets in an OPT record, whose owner is the one-byte root name. */
export const enum Opt {
  Type = 1,
  UdpSize = 3,
  ExtendedRcode = 5,
  Version = 6,
  Flags = 7,
  DataLength = 9,
  Options = 11,
}

export const DNSSEC_OK = 0x8000;
export const OPTION_HEADER_BYTES = 4;
/** The offset of an option that is not there. */
export const NO_OPTION = 0;

export const enum OptionCode {
  Nsid = 3,
  ClientSubnet = 8,
  Cookie = 10,
  Padding = 12,
  ExtendedError = 15,
}

export interface EdnsOption {
  code: OptionCode;
  data: Uint8Array;
}

/** Extended error codes (RFC 8914 §4). */
export const enum ErrorCode {
  Other = 0,
  UnsupportedDnskeyAlgorithm = 1,
  UnsupportedDsDigest = 2,
  StaleAnswer = 3,
  ForgedAnswer = 4,
  DnssecBogus = 6,
  SignatureExpired = 7,
  SignatureNotYetValid = 8,
  DnskeyMissing = 9,
  RrsigsMissing = 10,
  NoZoneKeyBitSet = 11,
  NsecMissing = 12,
  CachedError = 13,
  Blocked = 15,
  Censored = 16,
  Filtered = 17,
  StaleNxDomain = 19,
  NoReachableAuthority = 22,
  NetworkError = 23,
  UnsupportedNsec3Iterations = 27,
}

const ERROR_CODE_BYTES = 2;
const MAX_ERROR_BYTES = 200;

export interface ExtendedError {
  code: number;
  text: string;
}

/** The extended errors that a failed validation gives (RFC 8914 §4.2, §4.3, §4.6 to §4.13). */
const DNSSEC_ERRORS = new Set([1, 2, 5, 6, 7, 8, 9, 10, 11, 12]);

export function isDnssecError(error: ExtendedError | undefined): boolean {
  return error !== undefined && DNSSEC_ERRORS.has(error.code);
}

/** Writes an OPT record with no options at `at`, counts it in the header, and returns the new length. */
export function appendOpt(message: Uint8Array, at: number, udpSize: number, dnssecOk: boolean): number {
  message[at] = 0;
  writeU16(message, at + Opt.Type, RecordType.OPT);
  writeU16(message, at + Opt.UdpSize, udpSize);
  message[at + Opt.ExtendedRcode] = 0;
  message[at + Opt.Version] = 0;
  writeU16(message, at + Opt.Flags, dnssecOk ? DNSSEC_OK : 0);
  writeU16(message, at + Opt.DataLength, 0);
  writeU16(message, Header.Additionals, readU16(message, Header.Additionals) + 1);
  return at + Opt.Options;
}

/** Adds an option to the OPT record that ends the message, and returns the new length. */
export function appendOption(message: Uint8Array, optAt: number, code: OptionCode, data: Uint8Array): number {
  const at = openOption(message, optAt, code, data.length);
  message.set(data, at);
  return at + data.length;
}

/** As `appendOption`, for `length` bytes of padding (RFC 7830). */
export function appendPadding(message: Uint8Array, optAt: number, length: number): number {
  const at = openOption(message, optAt, OptionCode.Padding, length);
  message.fill(0, at, at + length);
  return at + length;
}

/** Writes an option's header, and returns where its data goes. */
function openOption(message: Uint8Array, optAt: number, code: OptionCode, length: number): number {
  const used = readU16(message, optAt + Opt.DataLength);
  const at = optAt + Opt.Options + used;
  writeU16(message, at, code);
  writeU16(message, at + 2, length);
  writeU16(message, optAt + Opt.DataLength, used + OPTION_HEADER_BYTES + length);
  return at + OPTION_HEADER_BYTES;
}

/** The length of the data of the option at `at`. */
export function optionLength(message: Uint8Array, at: number): number {
  return readU16(message, at + 2);
}

/** The offset after the option at `at`. */
function skipOption(message: Uint8Array, at: number): number {
  return at + OPTION_HEADER_BYTES + optionLength(message, at);
}

/** Whether the options fill their space exactly. */
export function optionsAreSound(message: Uint8Array, start: number, end: number): boolean {
  let at = start;
  while (at + OPTION_HEADER_BYTES <= end) at = skipOption(message, at);
  return at === end;
}

/** The offset of the first option with this code in the OPT record at `optAt`, or `NO_OPTION`. */
export function locateOption(message: Uint8Array, optAt: number, code: OptionCode): number {
  const end = optAt + Opt.Options + readU16(message, optAt + Opt.DataLength);
  for (let at = optAt + Opt.Options; at < end && skipOption(message, at) <= end; at = skipOption(message, at)) {
    if (readU16(message, at) === code) return at;
  }
  return NO_OPTION;
}

/** The data of the option that `locateOption` finds. */
export function findOption(message: Uint8Array, optAt: number, code: OptionCode): Uint8Array | undefined {
  const at = locateOption(message, optAt, code);
  return at === NO_OPTION ? undefined : message.subarray(at + OPTION_HEADER_BYTES, skipOption(message, at));
}

const encodedErrors = new WeakMap<ExtendedError, Uint8Array>();

/** Remembered, since every blocked answer from one list carries the same. */
export function encodeExtendedError(error: ExtendedError): Uint8Array {
  let data = encodedErrors.get(error);
  if (data === undefined) {
    data = Buffer.from(" ".repeat(ERROR_CODE_BYTES) + error.text);
    writeU16(data, 0, error.code);
    encodedErrors.set(error, data);
  }
  return data;
}

/** A query as this resolver sends it: ID 0, one question, and an OPT record last. */
export function encodeQuery(question: Question, flags: number, dnssecOk: boolean = false): Uint8Array {
  const tailAt = HEADER_BYTES + question.name.length;
  const query = new Uint8Array(tailAt + QUESTION_TAIL_BYTES + Opt.Options);
  writeU16(query, Header.Flags, flags);
  writeU16(query, Header.Questions, 1);
  query.set(question.name, HEADER_BYTES);
  writeU16(query, tailAt + Field.Type, question.type);
  writeU16(query, tailAt + Field.Class, question.class);
  appendOpt(query, tailAt + QUESTION_TAIL_BYTES, SAFE_UDP_BYTES, dnssecOk);
  return query;
}

/** A question of the resolver's own, in class IN and with RD set. */
export function recursiveQuery(name: Name, type: number): Uint8Array {
  return encodeQuery({ name, type, class: RecordClass.IN }, Flag.RecursionDesired);
}

/** A copy of a query that ends in an OPT record, padded to a multiple of `block` bytes (RFC 7830, RFC 8467 §4.1). */
export function padQuery(query: Uint8Array, block: number = 128): Uint8Array {
  const unpadded = query.length + OPTION_HEADER_BYTES;
  const padded = new Uint8Array(Math.ceil(unpadded / block) * block);
  padded.set(query);
  const alone = readU16(query, Header.Additionals) === 1;
  const optAt = alone ? skipQuestion(query, query.length) : Math.max(...locateRecords(query).map(({ start }) => start));
  appendPadding(padded, optAt, padded.length - unpadded);
  return padded;
}

/** Its text is cut to a printable line. */
export function decodeExtendedError(data: Uint8Array): ExtendedError | undefined {
  if (data.length < ERROR_CODE_BYTES) return undefined;
  const text = Buffer.from(data).toString("latin1", ERROR_CODE_BYTES, MAX_ERROR_BYTES);
  return { code: readU16(data, 0), text: text.replace(/[^ -~]/g, "") };
}

/** A copy of a query from `encodeQuery`, with one more option. */
export function withOption(wire: Uint8Array, code: OptionCode, data: Uint8Array): Uint8Array {
  const longer = new Uint8Array(wire.length + OPTION_HEADER_BYTES + data.length);
  longer.set(wire);
  appendOption(longer, skipQuestion(wire, wire.length), code, data);
  return longer;
}
