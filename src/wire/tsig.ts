/** Transaction signatures (RFC 8945): reading one from a request, checking it, and signing the reply. */
import { createHmac, timingSafeEqual } from "node:crypto";
import { foldName } from "./ancestry.ts";
import { copyOf, numberBytes, readU16, readU32, writeU16 } from "./bytes.ts";
import { Header } from "./header.ts";
import { MALFORMED, type Name, nameToText, readName, skipName, skipPlainName } from "./name.ts";
import { Field } from "./records.ts";
import { RecordClass, RecordType } from "./types.ts";

export const TSIG_ALGORITHMS = ["hmac-sha1", "hmac-sha224", "hmac-sha256", "hmac-sha384", "hmac-sha512"] as const;
export type TsigAlgorithm = (typeof TSIG_ALGORITHMS)[number];

export enum TsigError {
  None = 0,
  /** Not a value for the record: the reply is a FORMERR without one. */
  Malformed = 1,
  BadSig = 16,
  BadKey = 17,
  BadTime = 18,
  BadTrunc = 22,
}

export interface SharedSecret {
  algorithm: TsigAlgorithm;
  secret: Uint8Array;
}

export interface Tsig {
  /** In lower case, as is the algorithm. */
  keyName: Name;
  algorithm: Name;
  /** Unix time in seconds. */
  time: number;
  fudge: number;
  mac: Uint8Array;
  originalId: number;
  error: TsigError;
  other: Uint8Array;
}

/** Offsets from the end of the algorithm's name, and from the end of the MAC (§4.2). */
const enum Head {
  Time = 0,
  Fudge = 6,
  MacSize = 8,
  Mac = 10,
}
const enum Tail {
  OriginalId = 0,
  Error = 2,
  OtherSize = 4,
  Other = 6,
}

const TIME_BYTES = 6;
const FUDGE_SECONDS = 300; // §10
const LEAST_MAC_BYTES = 10; // §5.2.2.1
const NOTHING = new Uint8Array(0);
const CLASS_AND_TTL = Uint8Array.of(0, RecordClass.Any, 0, 0, 0, 0);

/** Reads the record at `start`, which ends the message. Returns `undefined` if its data is malformed. */
export function readTsig(message: Uint8Array, start: number): Tsig | undefined {
  const fields = skipName(message, start, message.length);
  if (readU16(message, fields + Field.Class) !== RecordClass.Any || readU32(message, fields + Field.Ttl) !== 0) return;
  const head = skipPlainName(message, fields + Field.Data, message.length);
  if (head === MALFORMED) return;
  const tail = head + Head.Mac + readU16(message, head + Head.MacSize);
  if (tail + Tail.Other + readU16(message, tail + Tail.OtherSize) !== message.length) return;
  return {
    keyName: foldName(readName(message, start)),
    algorithm: foldName(message, fields + Field.Data, head),
    time: Buffer.from(copyOf(message, head + Head.Time, head + Head.Fudge)).readUIntBE(0, TIME_BYTES),
    fudge: readU16(message, head + Head.Fudge),
    mac: copyOf(message, head + Head.Mac, tail),
    originalId: readU16(message, tail + Tail.OriginalId),
    error: readU16(message, tail + Tail.Error),
    other: copyOf(message, tail + Tail.Other),
  };
}

/** The message as it was before the record at `start` was added. */
export function stripTsig(message: Uint8Array, start: number): Uint8Array {
  const bare = copyOf(message, 0, start);
  writeU16(bare, Header.Additionals, readU16(bare, Header.Additionals) - 1);
  return bare;
}

/** Checks the key, the MAC, the time and the MAC's length, in the order of §5.2. `bare` is from `stripTsig`. */
export function verifyTsig(bare: Uint8Array, tsig: Tsig, key: SharedSecret | undefined, now: number): TsigError {
  if (key?.algorithm !== nameToText(tsig.algorithm)) return TsigError.BadKey;
  const expected = digest(key, NOTHING, bare, tsig);
  const { length } = tsig.mac;
  if (length > expected.length || length < Math.max(LEAST_MAC_BYTES, expected.length / 2)) return TsigError.Malformed;
  if (!timingSafeEqual(expected.subarray(0, length), tsig.mac)) return TsigError.BadSig;
  if (Math.abs(now - tsig.time) > tsig.fudge) return TsigError.BadTime;
  return length < expected.length ? TsigError.BadTrunc : TsigError.None;
}

/** Adds the TSIG record to the reply to one request (§5.3). */
export class ReplySigner {
  readonly #key: SharedSecret | undefined;
  readonly #tsig: Tsig;
  /** What signing adds to a reply. */
  readonly bytes: number;

  constructor(
    private readonly request: Tsig,
    key: SharedSecret | undefined,
    error: TsigError,
    now: number,
  ) {
    // §5.3.2: a client that has not shown that it holds the key gets no MAC.
    this.#key = error === TsigError.BadKey || error === TsigError.BadSig ? undefined : key;
    // §5.2.3: a client with a wrong clock gets its own time back, so that it can verify the reply, and ours beside it.
    const times =
      error === TsigError.BadTime ? { other: u48(now) } : { time: now, fudge: FUDGE_SECONDS, other: NOTHING };
    this.#tsig = { ...request, ...times, error };
    this.bytes = this.#record(NOTHING).length;
  }

  sign(reply: Uint8Array): Uint8Array {
    const signed = Buffer.concat([reply, this.#record(reply)]);
    writeU16(signed, Header.Additionals, readU16(signed, Header.Additionals) + 1);
    return signed;
  }

  #record(reply: Uint8Array): Uint8Array {
    const { keyName, algorithm, time, fudge, originalId, error, other } = this.#tsig;
    const mac = this.#key === undefined ? NOTHING : digest(this.#key, sized(this.request.mac), reply, this.#tsig);
    const data = Buffer.concat([
      algorithm,
      u48(time),
      u16(fudge),
      sized(mac),
      u16(originalId),
      u16(error),
      sized(other),
    ]);
    return Buffer.concat([keyName, u16(RecordType.TSIG), CLASS_AND_TTL, sized(data)]);
  }
}

/** §4.3. The message counts with its original ID, since a forwarder may have changed the one in its header. */
function digest({ algorithm, secret }: SharedSecret, prefix: Uint8Array, message: Uint8Array, tsig: Tsig): Uint8Array {
  const variables = [tsig.keyName, CLASS_AND_TTL, tsig.algorithm, u48(tsig.time), u16(tsig.fudge), u16(tsig.error)];
  const parts = [prefix, u16(tsig.originalId), message.subarray(Header.Flags), ...variables, sized(tsig.other)];
  return createHmac(algorithm.replace("hmac-", ""), secret).update(Buffer.concat(parts)).digest();
}

function sized(bytes: Uint8Array): Uint8Array {
  return Buffer.concat([u16(bytes.length), bytes]);
}

const u16 = (value: number): Uint8Array => numberBytes(value, 2);
const u48 = (value: number): Uint8Array => numberBytes(value, TIME_BYTES);
