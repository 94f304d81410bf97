/** Checks what a hook returned, and makes the answer that it asks for. No answer made here has the AD flag. */
import * as v from "valibot";
import { integer } from "../../config/values.ts";
import { chainOf, followAlias } from "../../query/alias.ts";
import { type Answer, Security, Source } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import { builtAnswer, emptyAnswer, sameError } from "../../query/replies.ts";
import type { Resolver } from "../../query/resolver.ts";
import { ErrorCode } from "../../wire/edns.ts";
import { Flag, Rcode } from "../../wire/header.ts";
import { decodeMessage, type Message, type ResourceRecord } from "../../wire/message.ts";
import { nameFromText, ROOT, sameName } from "../../wire/name.ts";
import { dataFromText } from "../../wire/presentation.ts";
import { MAX_TTL } from "../../wire/records.ts";
import { isDataType, RecordClass, RecordType, typeFromText } from "../../wire/types.ts";
import { BLOCKED_NXDOMAIN, LOCAL_NODATA } from "../denials.ts";
import type { DnsRecord, Redirect, Verdict } from "./api.ts";

const DEFAULT_TTL = 60;
const DENIED = { code: ErrorCode.Blocked, text: "denied by a plugin" };

const ttl = v.optional(integer(0, MAX_TTL));
const records = v.array(v.strictObject({ name: v.optional(v.string()), type: v.string(), ttl, data: v.string() }));
const verdict: v.GenericSchema<Verdict> = v.variant("action", [
  v.strictObject({ action: v.literal("answer"), records }),
  v.strictObject({ action: v.literal("edit"), records }),
  v.strictObject({ action: v.literal("deny"), rcode: v.optional(v.picklist(["REFUSED", "NXDOMAIN"])) }),
  v.strictObject({ action: v.literal("redirect"), name: v.string(), ttl }),
]);

export function verdictFrom(result: unknown): Verdict {
  const { success, output, issues } = v.safeParse(verdict, result, { abortEarly: true });
  if (success) return output;
  throw new Error(`bad ${v.getDotPath(issues[0]) ?? "result"}: ${issues[0].message}`);
}

/** `reply` is what a `post` hook was shown. Throws if the verdict makes no sense. */
export function applyVerdict(
  verdict: Verdict,
  query: Query,
  reply: Answer | undefined,
  restart: Resolver,
): Answer | PromiseLike<Answer> {
  switch (verdict.action) {
    case "answer": {
      const answers = verdict.records.map((record) => recordFrom(record, query));
      return answers.length === 0
        ? LOCAL_NODATA.answer(query)
        : builtAnswer(query, { flags: Flag.Response, answers }, Source.Local);
    }
    case "deny":
      return verdict.rcode === "NXDOMAIN"
        ? BLOCKED_NXDOMAIN.answer(query, DENIED)
        : emptyAnswer(query, Rcode.Refused, Source.Blocked, DENIED);
    case "redirect":
      return redirect(verdict, query, restart);
    case "edit": {
      if (reply === undefined) throw new Error("only a post hook can edit; use the action 'answer'");
      const answers = verdict.records.map((record) => recordFrom(record, query));
      if (reply.security === Security.Bogus) return sameError(query, reply);
      return withAnswers(query, decodeMessage(reply.bytes, reply.length), answers, reply);
    }
  }
}

function recordFrom({ name, type: typeText, ttl = DEFAULT_TTL, data }: DnsRecord, query: Query): ResourceRecord {
  const type = typeFromText(typeText);
  if (type === undefined || !isDataType(type)) {
    throw new Error(`${JSON.stringify(typeText)} is not a record type`);
  }
  const owner = name === undefined ? query.key.name : nameFromText(name);
  return { name: owner, type, class: RecordClass.IN, ttl, data: dataFromText(type, data, ROOT) };
}

/** Clients discard records of a name that they did not ask for, unless an alias leads there. */
function redirect(
  { name, ttl = DEFAULT_TTL }: Redirect,
  query: Query,
  restart: Resolver,
): Answer | PromiseLike<Answer> {
  const target = nameFromText(name);
  if (sameName(target, query.key.name)) throw new Error("it redirects the name to itself");
  const alias = { name: query.key.name, type: RecordType.CNAME, class: RecordClass.IN, ttl, data: target };
  if (query.type === RecordType.CNAME)
    return builtAnswer(query, { flags: Flag.Response, answers: [alias] }, Source.Local);
  const join = (kept: Query, rest: Message, found: Answer): Answer =>
    withAnswers(kept, rest, chainOf([alias], rest).answers, found);
  return followAlias(query, target, restart, join, true);
}

/** Keeps the response code, and the SOA record that lets a client cache a denial. `message` is `base`, decoded. */
function withAnswers(query: Query, message: Message, answers: ResourceRecord[], base: Answer): Answer {
  const flags = message.flags & ~Flag.AuthenticData;
  const authorities = message.authorities.filter(({ type }) => type === RecordType.SOA);
  return builtAnswer(query, { flags, answers, authorities }, base.source, base.error);
}
