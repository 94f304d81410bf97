/** What the filters share when they replace an answer. */
import { readU16 } from "../../wire/bytes.ts";
import type { ResourceRecord } from "../../wire/message.ts";
import { RecordType } from "../../wire/types.ts";

/** How long a client may keep a filter's empty answer. */
export const DENIAL_TTL = 60;

/** The record's type or, for a signature, the type that it covers (RFC 4034 §3.1). */
export function coveredType({ type, data }: ResourceRecord): number {
  return type === RecordType.RRSIG ? readU16(data, 0) : type;
}
