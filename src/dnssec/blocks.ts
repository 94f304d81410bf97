/** A filtering upstream cannot sign its blocks. They are bogus, but asking another server would undo them. */
import type { Answer } from "../query/answer.ts";
import { ErrorCode, type ExtendedError } from "../wire/edns.ts";
import { Flag, Rcode } from "../wire/header.ts";
import type { Message, ResourceRecord } from "../wire/message.ts";
import { nameToText } from "../wire/name.ts";
import { RecordType } from "../wire/types.ts";

export const FILTER_ERRORS = [ErrorCode.ForgedAnswer, ErrorCode.Blocked, ErrorCode.Censored, ErrorCode.Filtered];
const UNSIGNED_ERRORS = [ErrorCode.RrsigsMissing, ErrorCode.NsecMissing];
/** The search engines' enforcing names, such as forcesafesearch.google.com, restrict.youtube.com and strict.bing.com. */
const SAFE_SEARCH = /^[^.]*(safe|strict|family)/;

/** The error for a reply that failed with `fault`, if it looks like a block. `filters` is what the server says of itself. */
export function blockIn(
  message: Message,
  answer: Answer,
  fault: ExtendedError,
  filters: boolean,
): ExtendedError | undefined {
  if (!UNSIGNED_ERRORS.includes(fault.code)) return undefined;
  const stated = answer.error !== undefined && FILTER_ERRORS.includes(answer.error.code) ? answer.error : undefined;
  if (stated === undefined && !filters && !isMadeUpDenial(message) && !message.answers.some(isSubstitute))
    return undefined;
  const what = `upstream ${answer.server} blocks or rewrites ${nameToText(message.question.name)}`;
  return {
    code: stated?.code ?? ErrorCode.Filtered,
    text: `${what}, which it cannot sign (${stated?.text || fault.text})`,
  };
}

/** A real one comes from a server that recursed, and has the zone's SOA record. */
function isMadeUpDenial({ flags, answers, authorities }: Message): boolean {
  if (answers.length > 0 && (flags & Flag.RcodeMask) !== Rcode.NxDomain) return false;
  return (flags & Flag.RecursionAvailable) === 0 || !authorities.some(({ type }) => type === RecordType.SOA);
}

function isSubstitute({ type, data }: ResourceRecord): boolean {
  if (type === RecordType.CNAME) return data.length > 0 && SAFE_SEARCH.test(nameToText(data));
  return (type === RecordType.A || type === RecordType.AAAA) && data.every((byte) => byte === 0);
}
