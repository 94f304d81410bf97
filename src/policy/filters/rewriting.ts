/** What the filters share when they replace an answer. */
import type { Answer } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import { failure } from "../../query/replies.ts";
import { MalformedMessage, readU16 } from "../../wire/bytes.ts";
import { ErrorCode } from "../../wire/edns.ts";
import type { ResourceRecord } from "../../wire/message.ts";
import { RecordType } from "../../wire/types.ts";

/** How long a client may keep a filter's empty answer. */
export const DENIAL_TTL = 60;

const UNUSABLE = { code: ErrorCode.Other, text: "the upstream's answer is malformed, or too large to rewrite" };

/** Fails the query when the answer cannot be rewritten, so that it never goes out unfiltered. */
export function rewritten(query: Query, rewrite: () => Answer): Answer {
  try {
    return rewrite();
  } catch (error) {
    if (error instanceof MalformedMessage) return failure(query, UNUSABLE);
    throw error;
  }
}

/** The record's type or, for a signature, the type that it covers (RFC 4034 §3.1). */
export function coveredType({ type, data }: ResourceRecord): number {
  return type === RecordType.RRSIG ? readU16(data, 0) : type;
}
