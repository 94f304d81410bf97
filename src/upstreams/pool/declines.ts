/** Replies such as SERVFAIL and REFUSED: what they mean for another server's answer, and for the client. */
import type { Answer } from "../../query/answer.ts";
import { copyOf, writeU16 } from "../../wire/bytes.ts";
import { ErrorCode, type ExtendedError, isDnssecError } from "../../wire/edns.ts";
import { Flag, flagsOf, Header, isTruncated, Rcode } from "../../wire/header.ts";
import { isUsable } from "./reply.ts";
import type { Upstream } from "./upstream.ts";

export interface Decline {
  upstream: Upstream;
  answer: Answer;
}

const BOGUS = { code: ErrorCode.DnssecBogus, text: "a validating upstream rejected the answer" };
const NO_ANSWER = { code: ErrorCode.NoReachableAuthority, text: "no upstream answered" };

const isServFail = ({ answer }: Decline): boolean => answer.rcode === Rcode.ServFail;

/**
 * The DNSSEC failure among `declines`, if there is one. Many servers give no reason for SERVFAIL, so one that
 * validates is asked again with CD: if it has an answer then, it was validation that failed.
 */
export async function dnssecFailure(
  declines: readonly Decline[],
  query: Uint8Array,
  timeoutMs: number,
): Promise<ExtendedError | undefined> {
  const failures = declines.filter(isServFail);
  const stated = failures.find(({ answer }) => isDnssecError(answer.error));
  if (stated !== undefined) return stated.answer.error;
  const silent = failures.find(({ upstream, answer }) => upstream.server.validates && answer.error === undefined);
  if (silent === undefined || flagsOf(query) & Flag.CheckingDisabled) return undefined;

  const unchecked = copyOf(query);
  writeU16(unchecked, Header.Flags, flagsOf(query) | Flag.CheckingDisabled);
  return (await silent.upstream.transport.exchange(unchecked, timeoutMs).then(isUsable, () => false))
    ? BOGUS
    : undefined;
}

/** Why nobody answered. An upstream's own reason is passed on; its REFUSED is not, since we did not refuse. */
export function reasonFor(declines: readonly Decline[]): ExtendedError {
  const answer = (declines.find(isServFail) ?? declines.at(0))?.answer;
  if (answer === undefined) return NO_ANSWER;
  const { rcode } = answer;
  const empty = isTruncated(answer.bytes) ? "a truncated reply" : "a referral, not an answer";
  const what = rcode === Rcode.NoError ? empty : (Rcode[rcode]?.toUpperCase() ?? `code ${rcode}`);
  return answer.error ?? { code: ErrorCode.NetworkError, text: `upstream gave ${what}` };
}
