import { writeU32 } from "../../wire/bytes.ts";
import { isTruncated } from "../../wire/header.ts";
import { isReplyTo, locateRecords } from "../../wire/records.ts";
import { RecordType } from "../../wire/types.ts";
import type { HttpResponse } from "./http.ts";

/** The DNS reply in an HTTP response. Throws unless it is a whole one, and to this query. */
export function replyIn({ status, age, body }: HttpResponse, query: Uint8Array): Uint8Array {
  if (status < 200 || status > 299) throw new Error(`the server answered with HTTP status ${status}`);
  if (!isReplyTo(query, body)) throw new Error("the reply does not match the query");
  if (isTruncated(body)) throw new Error("the reply is truncated");
  if (age && /^\d+$/.test(age)) subtractAge(body, Number(age));
  return body;
}

/** Time spent in an HTTP cache counts against the TTLs (RFC 8484 §5.1). */
function subtractAge(reply: Uint8Array, seconds: number): void {
  for (const { type, ttl, ttlAt } of locateRecords(reply)) {
    if (type !== RecordType.OPT) writeU32(reply, ttlAt, Math.max(0, ttl - seconds));
  }
}
