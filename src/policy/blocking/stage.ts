/**
 * Blocks by name on the way in, and by alias target and address on the way back. A cache entry that no rule matches is
 * marked, so that later hits under the same rules skip the lookups. They skip no other stage.
 */
import type { CacheStore } from "../../cache/store.ts";
import { Answer, NO_ENTRY } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import type { Resolver } from "../../query/resolver.ts";
import { type AnswerFilter, filtered, type Stage } from "../../query/stage.ts";
import { writeU16 } from "../../wire/bytes.ts";
import { Header } from "../../wire/header.ts";
import type { PolicyContext } from "../context.ts";
import { WELL_KNOWN_PREFIX } from "../filters/nat64.ts";
import type { CompiledLists, Match, ActiveRules } from "../lists/types.ts";
import { AnswerScanner } from "./answers.ts";
import type { Group } from "../../clients/groups.ts";
import { OVERRIDE_LISTS, type OverridesInForce } from "./override-rules.ts";
import type { PausedGroups } from "./pauses.ts";
import { BlockedResponse } from "./response.ts";
import { RuleReplies } from "./rule-replies.ts";
import { GroupRules } from "./rules.ts";

/** `via` is the alias target or the address that matched, if it was not the query's own name. */
export type OnMatch = (query: Query, match: Match, via: string | undefined) => void;

export interface BlockingParts {
  store: Pick<CacheStore, "setMark" | "markedEntry">;
  /** New with each loading of the lists. */
  generation: number;
  paused: PausedGroups;
  overrides?: OverridesInForce;
  onMatch?: OnMatch;
  onBlock?: (list: string) => void;
}

const NOT_ALLOWED = "not on an allow list";

export function blockingStage(
  context: PolicyContext,
  groups: Group[],
  lists: CompiledLists | undefined,
  parts: BlockingParts,
): Stage {
  // Even with no list, since `resolver block` can come at any time.
  return (next) => new Blocking(context, groups, lists, parts, next);
}

class Blocking implements Resolver, AnswerFilter {
  readonly #rules: GroupRules;
  readonly #response: BlockedResponse;
  readonly #replies: RuleReplies;
  readonly #reasons: Map<string, string>;
  readonly #scanner: AnswerScanner;

  constructor(
    context: PolicyContext,
    private readonly groups: Group[],
    lists: CompiledLists | undefined,
    private readonly parts: BlockingParts,
    private readonly next: Resolver,
  ) {
    this.#rules = new GroupRules(context, groups, lists, parts.generation, parts.overrides);
    this.#scanner = new AnswerScanner([...context.config.dns64.prefix, WELL_KNOWN_PREFIX]);
    this.#response = new BlockedResponse(context.config);
    this.#replies = new RuleReplies(context.config.reject_ttl, context.restart);
    this.#reasons = new Map(lists?.reports.map(({ name }) => [name, `blocked by list ${name}`]));
    this.#reasons.set(OVERRIDE_LISTS.block, "blocked by the operator");
  }

  resolve(query: Query): Answer | PromiseLike<Answer> {
    if (query.allowed) return this.next.resolve(query);
    if (this.parts.paused.has(query.group)) {
      query.trace?.("blocking", "paused for this group");
      return this.next.resolve(query);
    }
    const rules = this.#rules.of(query.group);
    const cleared = rules === undefined ? NO_ENTRY : this.parts.store.markedEntry(query.key, rules.mark);
    const clientTests = rules?.clientTests();
    const match = cleared === NO_ENTRY ? rules?.matchQuestion(query.labels, query.type, query) : undefined;
    if (match !== undefined) {
      this.parts.onMatch?.(query, match, undefined);
      if (match.action === "block") return this.#block(query, match);
      query.allowed = true;
      return this.next.resolve(query);
    }
    if (this.groups[query.group].allowOnly) {
      query.trace?.("blocking", "the group is allow_only, and no allow rule matches the name");
      return this.#response.answer(query, NOT_ALLOWED);
    }
    const answer = this.next.resolve(query);
    // Filtering a miss costs a promise, so a group without rules skips it.
    if (rules === undefined && this.groups[query.group].lists.length === 0) return answer;
    if (rules === undefined || !(answer instanceof Answer) || answer.entry === NO_ENTRY)
      return filtered(this, query, answer);
    if (answer.entry === cleared) return answer;
    const verdict = this.#verdict(query, answer, rules);
    // A mark holds for the whole group, so none is set if a `$client` rule was tested.
    if (verdict === undefined && rules.clientTests() === clientTests)
      this.parts.store.setMark(query.key, answer.entry, rules.mark);
    return verdict ?? answer;
  }

  filterAnswer(query: Query, answer: Answer): Answer | PromiseLike<Answer> {
    const rules = answer.isRemote ? this.#rules.of(query.group) : undefined;
    return (rules && this.#verdict(query, answer, rules)) ?? answer;
  }

  /** What the client gets, or `undefined` if no rule matches. */
  #verdict(query: Query, answer: Answer, rules: ActiveRules): Answer | PromiseLike<Answer> | undefined {
    const match = this.#scanner.scan(query, answer, rules);
    if (match === undefined) return this.#withoutBlockedAdditionals(query, answer, rules);
    this.parts.onMatch?.(query, match, this.#scanner.via());
    return match.action === "block" ? this.#block(query, match) : answer;
  }

  /** They were not asked for, so the answer stands without them, and so does its AD bit (RFC 4035 §3.2.3). */
  #withoutBlockedAdditionals(query: Query, answer: Answer, rules: ActiveRules): Answer | undefined {
    const end = this.#scanner.blockedAdditionalsAt(query, answer, rules);
    if (end === undefined) return undefined;
    query.trace?.("blocking", "the additional section holds a blocked address, and is removed");
    const cut = Answer.of(answer.bytes.subarray(0, end), answer.source, answer.error);
    writeU16(cut.bytes, Header.Additionals, 0);
    cut.extendedRcode = answer.extendedRcode;
    cut.scopeBits = answer.scopeBits;
    cut.copyUpstreamFrom(answer);
    cut.security = answer.security;
    return cut;
  }

  #block(query: Query, match: Match): Answer | PromiseLike<Answer> {
    this.parts.onBlock?.(match.list);
    const why = this.#reasons.get(match.list) ?? match.list;
    // No list's redirect opens a name to an allow-only group.
    if (match.effect.reply === undefined || this.groups[query.group].allowOnly)
      return this.#response.answer(query, why);
    return this.#replies.answer(query, match.replies, why);
  }
}
