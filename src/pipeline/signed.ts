/** Requests that carry a TSIG record (RFC 8945): updates, and the queries that their clients send. */
import type { Log } from "../observe/log.ts";
import { Throttle } from "../observe/throttle.ts";
import { Answer, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { emptyAnswer } from "../query/replies.ts";
import type { Clock } from "../system/clock.ts";
import { formatAddress } from "../wire/address.ts";
import { MalformedMessage, writeU16 } from "../wire/bytes.ts";
import { Flag, flagsOf, Header, Opcode, Rcode } from "../wire/header.ts";
import { nameToText } from "../wire/name.ts";
import { readTsig, ReplySigner, TsigError, verifyTsig } from "../wire/tsig.ts";
import type { TsigKey } from "../zones/updates/keys.ts";
import { decodeUpdate, type SubmitUpdate } from "../zones/updates/request.ts";

/** Anyone can send a bad signature, so each worker logs only so many. */
const MAX_COMPLAINTS_A_MINUTE = 10;
/** RFC 2136 §2.2: the other flags are zero. */
const UPDATE_REPLY_FLAGS = Flag.Response | Flag.OpcodeMask | Flag.Truncated | Flag.RcodeMask;

const CAUSES: Partial<Record<TsigError, string>> = {
  [TsigError.BadKey]: "BADKEY: no key has this name and algorithm",
  [TsigError.BadSig]: "BADSIG: the secrets differ",
  [TsigError.BadTime]: "BADTIME: the clocks differ",
  [TsigError.BadTrunc]: "BADTRUNC: the signature is truncated",
};

export type TsigResult =
  { key: TsigKey; signer: ReplySigner } | { key: undefined; signer: ReplySigner | undefined; rcode: Rcode };

const UNREADABLE: TsigResult = { key: undefined, signer: undefined, rcode: Rcode.FormErr };

export class TsigVerifier {
  readonly #keys: Map<string, TsigKey>;
  readonly #throttle = new Throttle(MAX_COMPLAINTS_A_MINUTE, 60);

  constructor(
    keys: TsigKey[],
    private readonly clock: Clock,
    private readonly log: Log,
  ) {
    this.#keys = new Map(keys.map((key) => [key.name, key]));
  }

  /** `bare` is `signed.withoutTsig()`. */
  verify(signed: Query, bare: Query): TsigResult {
    const tsig = readTsig(signed.packet.message, signed.tsigAt);
    if (tsig === undefined) return UNREADABLE;
    const name = nameToText(tsig.keyName);
    const key = this.#keys.get(name);
    const now = Math.floor(this.clock.wall() / 1000);
    const error = verifyTsig(bare.packet.message, tsig, key, now);
    if (error === TsigError.Malformed) return UNREADABLE;
    const signer = new ReplySigner(tsig, key, error, now);
    if (key !== undefined && error === TsigError.None) return { key, signer };
    if (this.#throttle.admits(this.clock.seconds()))
      this.log.notice(`request from ${formatAddress(signed.client)} with key ${name}: ${CAUSES[error]}`);
    // The reply spells out the key's name, which a forger could have compressed to get more bytes than were sent.
    const keyless = error === TsigError.BadKey || error === TsigError.BadSig;
    const amplifies = keyless && signed.protocol === "udp" && signer.bytes > signed.packet.length - signed.tsigAt;
    return { key: undefined, signer: amplifies ? undefined : signer, rcode: Rcode.NotAuth };
  }
}

export function isUpdate(query: Query): boolean {
  return (query.flags & Flag.OpcodeMask) === Opcode.Update;
}

export async function answerUpdate(query: Query, { grant }: TsigKey, submit: SubmitUpdate): Promise<Answer> {
  try {
    const sender = { grant, client: formatAddress(query.client), outsider: query.outsider };
    const rcode = await submit({ ...decodeUpdate(query.packet.message), ...sender });
    const source = rcode === Rcode.NoError ? Source.Local : rcode === Rcode.ServFail ? Source.Failed : Source.Rejected;
    return emptyAnswer(query, rcode, source);
  } catch (error) {
    if (error instanceof MalformedMessage) return emptyAnswer(query, Rcode.FormErr, Source.Rejected);
    throw error;
  }
}

/** Signs a finished reply, in which `signer.bytes` were left free. */
export function signReply(query: Query, reply: Answer, signer: ReplySigner | undefined): Answer {
  if (signer === undefined || reply.source === Source.Dropped) return reply;
  let flags = flagsOf(reply.bytes);
  if (isUpdate(query)) flags &= UPDATE_REPLY_FLAGS;
  else if (flags & Flag.Truncated) flags &= ~Flag.RcodeMask; // RFC 8945 §5.3
  writeU16(reply.bytes, Header.Flags, flags);
  return Answer.of(signer.sign(reply.message), reply.source, reply.error);
}
