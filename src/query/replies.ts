/** Answers that the resolver makes itself. */
import { messageOf } from "../system/errors.ts";
import { MalformedMessage, writeU16 } from "../wire/bytes.ts";
import { ErrorCode, type ExtendedError } from "../wire/edns.ts";
import { Flag, Header, HEADER_BYTES, Rcode } from "../wire/header.ts";
import { type MessageDraft, encodeMessage } from "../wire/message.ts";
import { Answer, Security, Source } from "./answer.ts";
import type { Query } from "./query.ts";

export type Sections = Omit<MessageDraft, "question">;

const UNUSABLE = { code: ErrorCode.Other, text: "the upstream's answer is malformed, or too large to rewrite" };

/** The question, a response code and no records. */
export function emptyAnswer(query: Query, rcode: Rcode, source: Source, error?: ExtendedError): Answer {
  const answer = query.replyBuffer(query.questionEnd).from(source, error);
  answer.copyFrom(query.packet, 0, query.questionEnd);
  answer.length = query.questionEnd;
  answer.extendedRcode = rcode >> 4;
  answer.bytes.fill(0, Header.Questions, HEADER_BYTES);
  writeU16(answer.bytes, Header.Flags, Flag.Response | (rcode & Flag.RcodeMask));
  writeU16(answer.bytes, Header.Questions, query.hasQuestion ? 1 : 0);
  return answer;
}

/** For a client or a request that is not allowed. */
export function refused(query: Query): Answer {
  return emptyAnswer(query, Rcode.Refused, Source.Rejected);
}

export function failure(query: Query, error: ExtendedError): Answer {
  return emptyAnswer(query, Rcode.ServFail, Source.Failed, error);
}

/** The error that a question asked on this query's behalf met with. */
export function sameError(query: Query, { rcode, source, error, security }: Answer): Answer {
  const answer = emptyAnswer(query, rcode, source, error);
  if (security === Security.Bogus) answer.security = security;
  return answer;
}

/** For a fault of our own. */
export function internalFailure(query: Query, error: unknown, log: { error(message: string): void }): Answer {
  log.error(`a query failed: ${messageOf(error)}`);
  return failure(query, { code: ErrorCode.Other, text: "internal error" });
}

/** Encodes an answer to this query. It is the slow, general way; `AnswerTemplate` is the fast one. */
export function builtAnswer(query: Query, draft: Sections, source: Source, error?: ExtendedError): Answer {
  return Answer.of(encodeMessage({ ...draft, question: query.key.question }), source, error);
}

/** Fails the query when the answer cannot be rewritten, so that it never goes out unfiltered. */
export function rewritten(query: Query, rewrite: () => Answer): Answer {
  try {
    return rewrite();
  } catch (error) {
    if (error instanceof MalformedMessage) return failure(query, UNUSABLE);
    throw error;
  }
}
