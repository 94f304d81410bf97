/** DNS replies and refusals as HTTP responses. */
import { type Answer, Source } from "../../query/answer.ts";
import { readU16, readU32 } from "../../wire/bytes.ts";
import { Header, Rcode, rcodeOf } from "../../wire/header.ts";
import { MALFORMED, skipName } from "../../wire/name.ts";
import { Field, skipFields, skipQuestion, SOA_MINIMUM_BYTES } from "../../wire/records.ts";
import { RecordType } from "../../wire/types.ts";

export const DNS_MESSAGE = "application/dns-message";

export const enum HttpStatus {
  BadRequest = 400,
  Forbidden = 403,
  NotFound = 404,
  MethodNotAllowed = 405,
  RequestTimeout = 408,
  UriTooLong = 414,
  UnsupportedMediaType = 415,
  TooManyRequests = 429,
  InternalError = 500,
}

const MAX_KEPT_HEADERS = 4096;
const headersByMaxAge = new Map<number, ResponseInit>();

export function refusal(status: HttpStatus): Response {
  const allow = status === HttpStatus.MethodNotAllowed ? { allow: "GET, POST" } : undefined;
  return new Response(null, { status, headers: { "cache-control": "no-store", ...allow } });
}

/** The response has its own copy of the bytes. */
export function responseWith(reply: Answer): Response {
  if (reply.source === Source.Dropped) return refusal(HttpStatus.Forbidden);
  return new Response(reply.message, headersFor(maxAgeOf(reply)));
}

function headersFor(maxAge: number): ResponseInit {
  let init = headersByMaxAge.get(maxAge);
  if (init !== undefined) return init;
  if (headersByMaxAge.size >= MAX_KEPT_HEADERS) headersByMaxAge.clear();
  // An answer depends on who asks, so a shared cache must not keep it (RFC 8484 §5.1, RFC 9111 §5.2.2.7).
  init = { headers: new Headers({ "content-type": DNS_MESSAGE, "cache-control": `private, max-age=${maxAge}` }) };
  headersByMaxAge.set(maxAge, init);
  return init;
}

/** RFC 8484 §5.1: no longer than any answer lasts, nor than an SOA lets a negative answer last. */
function maxAgeOf({ bytes, length }: Answer): number {
  const rcode = rcodeOf(bytes);
  let at = skipQuestion(bytes, length);
  if (at === MALFORMED || (rcode !== Rcode.NoError && rcode !== Rcode.NxDomain)) return 0;
  const answers = readU16(bytes, Header.Answers);
  const records = answers + readU16(bytes, Header.Authorities);
  let least = Infinity;
  for (let record = 0; record < records; record++) {
    const fieldsAt = skipName(bytes, at, length);
    at = skipFields(bytes, fieldsAt, length);
    if (at === MALFORMED) return 0;
    const ttl = readU32(bytes, fieldsAt + Field.Ttl);
    if (record < answers) least = Math.min(least, ttl);
    else if (readU16(bytes, fieldsAt + Field.Type) === RecordType.SOA)
      least = Math.min(least, ttl, readU32(bytes, at - SOA_MINIMUM_BYTES));
  }
  return least === Infinity ? 0 : least;
}
