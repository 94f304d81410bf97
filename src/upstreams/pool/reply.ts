/** From an upstream's reply to an `Answer`. */
import { Answer, Source } from "../../query/answer.ts";
import type { Network } from "../../wire/address.ts";
import { MalformedMessage, readU16, writeU16, writeU32 } from "../../wire/bytes.ts";
import { decodeExtendedError, findOption, Opt, OptionCode } from "../../wire/edns.ts";
import { Flag, flagsOf, Header, isTruncated, Rcode, rcodeOf } from "../../wire/header.ts";
import { decodeMessage, encodeMessage } from "../../wire/message.ts";
import { MALFORMED, skipName } from "../../wire/name.ts";
import { locateRecords, type RecordSpan, skipQuestion } from "../../wire/records.ts";
import { decodeSubnet } from "../../wire/subnet.ts";
import { RecordType } from "../../wire/types.ts";

/** Four bytes, none of which can start a label or a pointer. */
const NOT_A_NAME = 0x80808080;

/** Checks every record's frame and takes out the OPT record, which holds for one hop only (RFC 6891 §6.1.1). */
export function readReply(reply: Uint8Array, subnet: Network | undefined): Answer {
  const records = locateRecords(reply);
  if (!ownersAreStable(reply, records)) throw new MalformedMessage("a name points outside the names before it");
  const last = records.at(-1);
  const [opt, secondOpt] = records.filter((record) => record.type === RecordType.OPT);
  if (opt !== undefined && (secondOpt !== undefined || opt.section !== "additionals" || reply[opt.start] !== 0)) {
    throw new MalformedMessage("bad OPT record");
  }
  if (opt !== undefined && reply[opt.start + Opt.ExtendedRcode] !== 0) throw new Error("it rejected our use of EDNS");

  const inPlace = opt === undefined || opt === last;
  const error = opt && findOption(reply, opt.start, OptionCode.ExtendedError);
  const answer = Answer.of(inPlace ? reply : withoutOpt(reply), Source.Upstream, error && decodeExtendedError(error));
  const echo = opt && subnet && findOption(reply, opt.start, OptionCode.ClientSubnet);
  if (echo && subnet) answer.scopeBits = scopeIn(echo, subnet);
  if (inPlace) answer.length = opt?.start ?? last?.end ?? skipQuestion(reply, reply.length);
  if (inPlace && opt !== undefined) writeU16(answer.bytes, Header.Additionals, readU16(reply, Header.Additionals) - 1);
  writeU16(answer.bytes, Header.Flags, flagsOf(reply) & ~Flag.Authoritative);
  return answer;
}

/** TTLs get rewritten and later records get cut, so an owner whose pointer leads into either would break then. */
function ownersAreStable(reply: Uint8Array, records: RecordSpan[]): boolean {
  for (const { ttlAt } of records) writeU32(reply, ttlAt, NOT_A_NAME);
  const stable = records.every(({ start, ttlAt }) => skipName(reply, start, ttlAt) !== MALFORMED);
  for (const { ttlAt, ttl } of records) writeU32(reply, ttlAt, ttl);
  return stable;
}

/** RFC 7871 §7.3: a reply that echoes another subnet than was sent is dropped. */
function scopeIn(echo: Uint8Array, sent: Network): number {
  const echoed = decodeSubnet(echo);
  if (echoed?.bits === sent.bits && Bun.deepEquals(echoed.address, sent.address)) return echoed.scopeBits;
  throw new MalformedMessage("it echoed another client subnet");
}

/** Cutting a record out of the middle would break the compression pointers after it. */
function withoutOpt(reply: Uint8Array): Uint8Array {
  const message = decodeMessage(reply);
  return encodeMessage({ ...message, additionals: message.additionals.filter(({ type }) => type !== RecordType.OPT) });
}

/** Whether a reply settles the question, so that no other server need be asked (RFC 1034 §5.3.3). */
export function isUsable(reply: Uint8Array): boolean {
  const rcode = rcodeOf(reply);
  return !isTruncated(reply) && (rcode === Rcode.NoError || rcode === Rcode.NxDomain || rcode === Rcode.YxDomain);
}
