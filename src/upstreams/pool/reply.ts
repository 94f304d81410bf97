/** From an upstream's reply to an `Answer`. */
import { Answer, Source } from "../../query/answer.ts";
import type { Network } from "../../wire/address.ts";
import { MalformedMessage, readU16, writeU16, writeU32 } from "../../wire/bytes.ts";
import { NAMES_IN_DATA } from "../../wire/data-names.ts";
import { CLASSIC_UDP_BYTES, decodeExtendedError, findOption, Opt, OptionCode } from "../../wire/edns.ts";
import { Flag, flagsOf, Header, isTruncated, Rcode, rcodeOf } from "../../wire/header.ts";
import { decodeMessage, encodeMessage } from "../../wire/message.ts";
import { MALFORMED, skipName } from "../../wire/name.ts";
import { Field, locateRecords, type RecordSpan, skipQuestion } from "../../wire/records.ts";
import { decodeSubnet, familyBits } from "../../wire/subnet.ts";
import { RecordType } from "../../wire/types.ts";

/** Four bytes, none of which can start a label or a pointer. */
const NOT_A_NAME = 0x80808080;
/** An answer of this size fits every client, even beside an OPT record with a cookie and a subnet. */
const ALWAYS_FITS_BYTES = CLASSIC_UDP_BYTES - 64;
/** More than this fit in no UDP reply, however they are written. */
const MAX_RECORDS_TO_COMPRESS = 340;
const ENDS_IN_A_NAME = new Set(
  [...NAMES_IN_DATA].flatMap(([type, names]) => (names.compress && names.areLast ? [type] : [])),
);

/** Checks every record's frame and takes out the OPT record, which holds for one hop only (RFC 6891 §6.1.1). */
export function readReply(reply: Uint8Array, subnet: Network | undefined): Answer {
  const records = locateRecords(reply);
  if (!ownersAreStable(reply, records)) throw new MalformedMessage("a name points outside the names before it");
  const opt = records.find(isOpt);
  if (opt !== undefined && (opt !== records.findLast(isOpt) || opt.section !== "additionals" || reply[opt.start] !== 0))
    throw new MalformedMessage("bad OPT record");

  let answer: Answer;
  if (opt === undefined || opt === records[records.length - 1]) {
    answer = Answer.of(reply, Source.Upstream);
    answer.length = opt?.start ?? records.at(-1)?.end ?? skipQuestion(reply, reply.length);
    answer.records = records;
    if (opt !== undefined) records.pop();
    if (opt !== undefined) writeU16(answer.bytes, Header.Additionals, readU16(reply, Header.Additionals) - 1);
    if (mayNeedCompressing(answer, records)) compress(answer);
  } else answer = Answer.of(withoutOpt(reply), Source.Upstream);
  writeU16(answer.bytes, Header.Flags, flagsOf(reply) & ~Flag.Authoritative);
  if (opt === undefined) return answer;

  const error = findOption(reply, opt.start, OptionCode.ExtendedError);
  const echo = subnet && findOption(reply, opt.start, OptionCode.ClientSubnet);
  answer.extendedRcode = reply[opt.start + Opt.ExtendedRcode];
  answer.error = error && decodeExtendedError(error);
  if (echo && subnet) answer.scopeBits = scopeIn(echo, subnet);
  return answer;
}

/** Encoding costs more than the rest of a miss. It is tried only if a name ends in the root's zero, not in a pointer. */
function mayNeedCompressing({ bytes, length }: Answer, records: RecordSpan[]): boolean {
  if (length <= ALWAYS_FITS_BYTES || records.length > MAX_RECORDS_TO_COMPRESS) return false;
  for (const { start, type, dataAt, end } of records) {
    if (bytes[start] !== 0 && bytes[dataAt - Field.Data - 1] === 0) return true;
    if (ENDS_IN_A_NAME.has(type) && bytes[end - 1] === 0) return true;
  }
  return false;
}

/** Some servers compress names badly or not at all. Doing it here, once, spares clients TC and costs a hit nothing. */
function compress(answer: Answer): void {
  try {
    const message = encodeMessage(decodeMessage(answer.bytes, answer.length));
    if (message.length < answer.length) answer.fill(message).records = undefined;
  } catch (error) {
    // Record data that we cannot read is for the client to judge.
    if (!(error instanceof MalformedMessage)) throw error;
  }
}

const isOpt = ({ type }: RecordSpan): boolean => type === RecordType.OPT;

/** Whether no owner name points into a TTL or a later record. TTLs get rewritten and records get cut. */
function ownersAreStable(reply: Uint8Array, records: RecordSpan[]): boolean {
  let stable = true;
  for (const { ttlAt } of records) writeU32(reply, ttlAt, NOT_A_NAME);
  for (const { start, ttlAt } of records) stable &&= skipName(reply, start, ttlAt) !== MALFORMED;
  for (const { ttlAt, ttl } of records) writeU32(reply, ttlAt, ttl);
  return stable;
}

/** RFC 7871 §7.3: a reply that echoes another subnet than was sent is dropped. A reply to a /0 may echo any. */
function scopeIn(echo: Uint8Array, sent: Network): number {
  if (sent.bits === familyBits(sent)) return sent.bits;
  const echoed = decodeSubnet(echo);
  if (echoed?.bits === sent.bits && Bun.deepEquals(echoed.address, sent.address)) return echoed.scopeBits;
  throw new MalformedMessage("it echoed another client subnet");
}

/** Cutting a record out of the middle would break the compression pointers after it. */
function withoutOpt(reply: Uint8Array): Uint8Array {
  const message = decodeMessage(reply);
  return encodeMessage({ ...message, additionals: message.additionals.filter(({ type }) => type !== RecordType.OPT) });
}

/** Whether a reply is whole, and its code one that tells about the name (RFC 1034 §5.3.3). */
export function isUsable(reply: Uint8Array): boolean {
  const rcode = rcodeOf(reply);
  return !isTruncated(reply) && (rcode === Rcode.NoError || rcode === Rcode.NxDomain || rcode === Rcode.YxDomain);
}

/**
 * Whether no other server need be asked. `flags` are the reply's as it came. An empty answer without an SOA is a
 * referral if it names servers (RFC 2308 §2.2), and worth nothing from a server that neither recurses nor has the zone.
 */
export function isConclusive(answer: Answer, flags: number): boolean {
  const { bytes, rcode } = answer;
  if (answer.extendedRcode !== 0 || !isUsable(bytes)) return false;
  if (rcode !== Rcode.NoError || readU16(bytes, Header.Answers) > 0 || flags & Flag.Authoritative) return true;
  const types = (answer.records ?? locateRecords(bytes, answer.length)).map(({ type }) => type);
  return types.includes(RecordType.SOA) || (!types.includes(RecordType.NS) && (flags & Flag.RecursionAvailable) !== 0);
}
