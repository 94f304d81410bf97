/** `[[rule]]`: the first rule whose condition holds decides what becomes of a query. */
import { Throttle } from "../../observe/throttle.ts";
import { type Answer, DROPPED, Source } from "../../query/answer.ts";
import { templateOf } from "../../query/template.ts";
import type { Query } from "../../query/query.ts";
import { emptyAnswer } from "../../query/replies.ts";
import type { Resolver } from "../../query/resolver.ts";
import { type AnswerFilter, filtered, type Stage } from "../../query/stage.ts";
import { formatAddress } from "../../wire/address.ts";
import { ErrorCode } from "../../wire/edns.ts";
import { Rcode } from "../../wire/header.ts";
import { nameToText } from "../../wire/name.ts";
import { RecordClass, typeToText } from "../../wire/types.ts";
import type { Group } from "../../clients/groups.ts";
import type { PolicyContext } from "../context.ts";
import { LocalRecords } from "../local/records.ts";
import { Alias } from "../alias.ts";
import { AnswerRules, NO_RULE } from "./answers.ts";
import { type Evaluate, Evaluator, type Subject } from "./evaluate.ts";
import { describeRule, hides, type Rule } from "./load.ts";

type Act = (query: Query) => Answer | PromiseLike<Answer>;

const MAX_INSPECTED_A_SECOND = 20;

export function rulesStage(context: PolicyContext, rules: Rule[], groups: Group[]): Stage {
  return rules.length > 0 && ((next) => new Rules(context, rules, groups, next));
}

class Rules implements Resolver, AnswerFilter {
  readonly #evaluator: Evaluator;
  readonly #conditions: Evaluate[];
  readonly #acts: Act[];
  readonly #answers: AnswerRules;
  readonly #hidesNames: boolean;

  constructor(
    private readonly context: PolicyContext,
    private readonly rules: Rule[],
    private readonly groups: Group[],
    private readonly next: Resolver,
  ) {
    this.#evaluator = new Evaluator(groups.map(({ name }) => name));
    this.#conditions = rules.map((rule) => this.#conditionOf(rule));
    this.#acts = rules.map((rule) => this.#actOf(rule));
    this.#answers = new AnswerRules(rules, (subject) => this.#firstMatch(subject));
    this.#hidesNames = rules.some(hides);
  }

  resolve(query: Query): Answer | PromiseLike<Answer> {
    const index = this.#firstMatch(query);
    if (index === NO_RULE) return this.#pass(query);
    query.trace?.("rule", describeRule(this.rules[index]));
    return this.#acts[index](query);
  }

  filterAnswer(query: Query, answer: Answer): Answer | PromiseLike<Answer> {
    if (answer.source === Source.Dropped) return answer;
    const denial = this.#answers.denialOfTarget(query, answer);
    if (denial === NO_RULE) return this.#answers.withoutHidden(query, answer);
    query.trace?.("rule", `${describeRule(this.rules[denial])}, for an alias's target`);
    return this.#acts[denial](query);
  }

  #pass(query: Query, filter: AnswerFilter = this): Answer | PromiseLike<Answer> {
    const answer = this.next.resolve(query);
    return this.#hidesNames ? filtered(filter, query, answer) : answer;
  }

  #firstMatch(subject: Subject): number {
    const conditions = this.#conditions;
    this.#evaluator.reset();
    for (let index = 0; index < conditions.length; index++) if (conditions[index](subject) === true) return index;
    return NO_RULE;
  }

  #conditionOf({ condition, action }: Rule): Evaluate {
    const holds = this.#evaluator.compile(condition);
    if (action.kind !== "alias" && action.kind !== "addresses") return holds;
    // A target often meets the condition too, and must not become its own alias.
    const isTarget = (query: Subject): boolean => action.kind === "alias" && query.labels.suffixIs(0, action.target);
    return (query) => holds(query) && query.class === RecordClass.IN && !isTarget(query);
  }

  #actOf({ key, action }: Rule): Act {
    const error = { code: ErrorCode.Blocked, text: `blocked by ${key}` };
    switch (action.kind) {
      case "allow": {
        const trusting: AnswerFilter = { filterAnswer: (query, answer) => this.#answers.withoutHidden(query, answer) };
        return (query) => {
          query.allowed = true;
          return this.#pass(query, trusting);
        };
      }
      case "forward":
        return (query) => {
          query.key.upstreamSet = action.upstreamSet;
          query.forwarded = true;
          return this.#pass(query);
        };
      case "silence":
        return () => DROPPED;
      case "refuse":
        return (query) => emptyAnswer(query, Rcode.Refused, Source.Blocked, error);
      case "addresses": {
        const records = new LocalRecords(action.records, action.ttl);
        return (query) => records.answer(query);
      }
      case "alias": {
        const alias = new Alias(action.target, action.ttl, this.context.restart);
        return (query) => alias.resolve(query);
      }
      default: {
        const rcode = action.kind === "nxdomain" ? Rcode.NxDomain : Rcode.NoError;
        const denial = templateOf({ source: Source.Blocked, ttl: action.ttl, rcode });
        const inspect = action.kind === "inspect" ? this.#inspector(key) : undefined;
        return (query) => {
          inspect?.(query);
          return denial.answer(query, error);
        };
      }
    }
  }

  #inspector(key: string): (query: Query) => void {
    const { log } = this.context;
    const throttle = new Throttle(MAX_INSPECTED_A_SECOND);
    return (query) => {
      if (throttle.admits(query.now)) {
        const client = `${formatAddress(query.client)} (${this.groups[query.group].name}) over ${query.protocol}`;
        log.notice(`${key}: ${nameToText(query.key.name)} ${typeToText(query.type)} from ${client}`);
      } else if (throttle.count === MAX_INSPECTED_A_SECOND + 1) {
        log.notice(`${key}: over ${MAX_INSPECTED_A_SECOND} matches in this second; the rest are not logged`);
      }
    };
  }
}
