/** The data of SVCB and HTTPS records (RFC 9460 §2.2). */
import { IPV4_BYTES, IPV6_BYTES } from "./address.ts";
import { copyOf, numberBytes, readU16 } from "./bytes.ts";
import { MALFORMED, skipPlainName } from "./name.ts";
import { RecordType } from "./types.ts";

export const enum SvcKey {
  Mandatory = 0,
  Ipv4Hint = 4,
  Ipv6Hint = 6,
}

const PRIORITY_BYTES = 2;
const KEY_BYTES = 2;
const PARAM_HEADER_BYTES = 4;

export function isServiceType(type: number): boolean {
  return type === RecordType.SVCB || type === RecordType.HTTPS;
}

/** The size of each address in a hint, or 0 for a key that is not a hint. */
export function hintBytes(key: number): number {
  if (key === SvcKey.Ipv4Hint) return IPV4_BYTES;
  return key === SvcKey.Ipv6Hint ? IPV6_BYTES : 0;
}

/** Steps through one record's parameters, without allocating. */
export class ParamCursor {
  key = 0;
  valueAt = 0;
  end = 0;
  #dataEnd = 0;

  /** False if the data is malformed, and `next` then visits nothing. */
  over(bytes: Uint8Array, dataAt: number, dataEnd: number): boolean {
    const paramsAt = skipPlainName(bytes, dataAt + PRIORITY_BYTES, dataEnd);
    const sound = paramsAt !== MALFORMED && paramsAreSound(bytes, paramsAt, dataEnd);
    this.end = sound ? paramsAt : dataEnd;
    this.#dataEnd = dataEnd;
    return sound;
  }

  next(bytes: Uint8Array): boolean {
    if (this.end === this.#dataEnd) return false;
    this.key = readU16(bytes, this.end);
    this.valueAt = this.end + PARAM_HEADER_BYTES;
    this.end = this.valueAt + readU16(bytes, this.end + KEY_BYTES);
    return true;
  }
}

function paramsAreSound(bytes: Uint8Array, start: number, end: number): boolean {
  let at = start;
  let previous = -1;
  while (at + PARAM_HEADER_BYTES <= end) {
    const key = readU16(bytes, at);
    const length = readU16(bytes, at + KEY_BYTES);
    const itemBytes = key === SvcKey.Mandatory ? KEY_BYTES : hintBytes(key);
    if (key <= previous || (itemBytes !== 0 && (length === 0 || length % itemBytes !== 0))) return false;
    previous = key;
    at += PARAM_HEADER_BYTES + length;
  }
  return at === end;
}

/** The data without these keys, which also leave `mandatory` (RFC 9460 §8). `undefined` if it is malformed. */
export function withoutParams(data: Uint8Array, keys: ReadonlySet<number>): Uint8Array | undefined {
  const params = new ParamCursor();
  if (!params.over(data, 0, data.length)) return undefined;
  const parts = [copyOf(data, 0, params.end)];
  while (params.next(data)) {
    if (keys.has(params.key)) continue;
    const value = copyOf(data, params.valueAt, params.end);
    const kept = params.key === SvcKey.Mandatory ? withoutKeys(value, keys) : value;
    if (kept.length > 0 || params.key !== SvcKey.Mandatory)
      parts.push(numberBytes(params.key, KEY_BYTES), numberBytes(kept.length, 2), kept);
  }
  return Buffer.concat(parts);
}

function withoutKeys(list: Uint8Array, keys: ReadonlySet<number>): Uint8Array {
  return list.filter((_, at) => !keys.has(readU16(list, at - (at % KEY_BYTES))));
}
