/** A filtering upstream cannot sign its blocks, so they are bogus. Asking another server would unblock the name. */
import type { Answer } from "../query/answer.ts";
import { ErrorCode, type ExtendedError } from "../wire/edns.ts";
import { Flag, Rcode } from "../wire/header.ts";
import { foldNamesInData } from "../wire/data-names.ts";
import type { Message, ResourceRecord } from "../wire/message.ts";
import { nameToText, sameName } from "../wire/name.ts";
import { RecordType } from "../wire/types.ts";

export const FILTER_ERRORS = [ErrorCode.ForgedAnswer, ErrorCode.Blocked, ErrorCode.Censored, ErrorCode.Filtered];
const UNSIGNED_ERRORS = [ErrorCode.RrsigsMissing, ErrorCode.NsecMissing, ErrorCode.DnskeyMissing];
/** The search engines' enforcing names, such as forcesafesearch.google.com, restrict.youtube.com and strict.bing.com. */
const SAFE_SEARCH = /^[^.]*(safe|strict|family)/i;

export interface UpstreamBlock {
  /**
   * It is `certain` if the server says so, and `likely` if it has a block's form. Any unsigned reply from a server
   * that is known to filter is a `possible` one.
   */
  certainty: "certain" | "likely" | "possible";
  reason: ExtendedError;
  reply: Message;
}

/**
 * The block that a reply may be, if it failed with `fault`. `filters` is whether the server's stamp says it filters.
 */
export function blockIn(
  reply: Message,
  answer: Answer,
  fault: ExtendedError,
  filters: boolean,
): UpstreamBlock | undefined {
  const stated = answer.error !== undefined && FILTER_ERRORS.includes(answer.error.code) ? answer.error : undefined;
  if (stated === undefined && !UNSIGNED_ERRORS.includes(fault.code)) return undefined;
  // Signatures by an unknown key are the zone's fault.
  if (stated === undefined && fault.code === ErrorCode.DnskeyMissing && !isUnsigned(reply)) return undefined;
  const certainty = stated === undefined ? certaintyOf(reply) : "certain";
  if (certainty === "possible" && !filters) return undefined;
  const does = certainty === "possible" ? "seems to block or rewrite" : "blocks or rewrites";
  const what = `upstream ${answer.server} ${does} ${nameToText(reply.question.name)}`;
  const text = `${what}, which it cannot sign (${stated?.text || fault.text})`;
  return { certainty, reason: { code: stated?.code ?? ErrorCode.Filtered, text }, reply };
}

/** Whether what looked like a block says what a validated reply says, and so had only lost its signatures. */
export function matchesValidated({ reply }: UpstreamBlock, validated: Message): boolean {
  const isValidated = (record: ResourceRecord): boolean =>
    record.type === RecordType.RRSIG || validated.answers.some((each) => sameRecord(each, record));
  return (
    rcodeIn(reply) === rcodeIn(validated) && hasData(reply) === hasData(validated) && reply.answers.every(isValidated)
  );
}

export function isUnsigned({ answers, authorities }: Message): boolean {
  return ![...answers, ...authorities].some(({ type }) => type === RecordType.RRSIG);
}

function certaintyOf(reply: Message): UpstreamBlock["certainty"] {
  // This is how Quad9 marks its blocks.
  if (rcodeIn(reply) === Rcode.NxDomain && (reply.flags & Flag.RecursionAvailable) === 0) return "certain";
  return isForgedDenial(reply) || reply.answers.some(isSubstitute) ? "likely" : "possible";
}

/** A real denial carries its zone's SOA record, and a name that owns an SOA record cannot be NXDOMAIN. */
function isForgedDenial(reply: Message): boolean {
  const soa = reply.authorities.find(({ type }) => type === RecordType.SOA);
  if (rcodeIn(reply) !== Rcode.NxDomain) return soa === undefined && !hasData(reply);
  return soa === undefined || (reply.answers.length === 0 && sameName(soa.name, reply.question.name));
}

function isSubstitute({ type, data }: ResourceRecord): boolean {
  if (type === RecordType.CNAME) return data.length > 0 && SAFE_SEARCH.test(nameToText(data));
  return (type === RecordType.A || type === RecordType.AAAA) && data.every((byte) => byte === 0);
}

/** Aliases alone are not data. */
function hasData({ question, answers }: Message): boolean {
  return answers.some(({ type }) => type === question.type || question.type === RecordType.ANY);
}

function rcodeIn({ flags }: Message): Rcode {
  return flags & Flag.RcodeMask;
}

function sameRecord(a: ResourceRecord, b: ResourceRecord): boolean {
  return a.type === b.type && sameName(a.name, b.name) && Buffer.compare(foldNamesInData(a), foldNamesInData(b)) === 0;
}
