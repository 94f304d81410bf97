/** The message header (RFC 1035 §4.1.1). */
import { readU16 } from "./bytes.ts";

export const HEADER_BYTES = 12;
export const MAX_MESSAGE_BYTES = 65_535;
/** The type and class that follow the name in a question. */
export const QUESTION_TAIL_BYTES = 4;

/** Offsets of the header's 16-bit fields. */
export const enum Header {
  Id = 0,
  Flags = 2,
  Questions = 4,
  Answers = 6,
  Authorities = 8,
  Additionals = 10,
}

export const enum Flag {
  Response = 0x8000,
  OpcodeMask = 0x7800,
  Authoritative = 0x0400,
  Truncated = 0x0200,
  RecursionDesired = 0x0100,
  RecursionAvailable = 0x0080,
  AuthenticData = 0x0020,
  CheckingDisabled = 0x0010,
  RcodeMask = 0x000f,
}

/** Opcodes, in their place among the flags. */
export const enum Opcode {
  Query = 0,
  Update = 5 << 11,
}

export enum Rcode {
  NoError = 0,
  FormErr = 1,
  ServFail = 2,
  NxDomain = 3,
  NotImp = 4,
  Refused = 5,
  YxDomain = 6,
  YxRrSet = 7,
  NxRrSet = 8,
  NotAuth = 9,
  NotZone = 10,
  BadVers = 16,
  BadCookie = 23,
}

export function flagsOf(message: Uint8Array): number {
  return readU16(message, Header.Flags);
}

export function rcodeOf(message: Uint8Array): Rcode {
  return flagsOf(message) & Flag.RcodeMask;
}

export function isTruncated(message: Uint8Array): boolean {
  return (flagsOf(message) & Flag.Truncated) !== 0;
}
