import { type Answer, Source } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import { failure } from "../../query/replies.ts";
import type { Resolver } from "../../query/resolver.ts";
import { type AnswerFilter, filtered, type Stage } from "../../query/stage.ts";
import { messageOf } from "../../system/errors.ts";
import { ErrorCode } from "../../wire/edns.ts";
import { nameToText } from "../../wire/name.ts";
import { typeToText } from "../../wire/types.ts";
import type { Group } from "../../clients/groups.ts";
import type { PolicyContext } from "../context.ts";
import type { Plugins, RunningPlugin } from "./start.ts";
import { applyVerdict, verdictFrom } from "./verdicts.ts";
import { viewQuery, viewReply } from "./views.ts";

const PLUGIN_FAILED = { code: ErrorCode.Other, text: "a plugin failed" };

/** One stage for each hook. The `post` ones stand outermost, last first, so they see every answer in file order. */
export function pluginStages({ restart }: PolicyContext, plugins: Plugins, groups: Group[]): Stage[] {
  const stagesOf = (phase: Phase): Stage[] =>
    plugins
      .filter(({ hooks }) => hooks[phase])
      .map((plugin) => (next: Resolver) => new Hook(phase, plugin, groups, restart, next));
  return [...stagesOf("post").reverse(), ...stagesOf("pre")];
}

type Phase = "pre" | "post";

/** Hooks see clients' own questions only. So no answer is edited twice, and redirections cannot loop. */
class Hook implements Resolver, AnswerFilter {
  constructor(
    private readonly phase: Phase,
    private readonly plugin: RunningPlugin,
    private readonly groups: Group[],
    private readonly restart: Resolver,
    private readonly next: Resolver,
  ) {}

  resolve(query: Query): Answer | PromiseLike<Answer> {
    if (query.depth > 0) return this.next.resolve(query);
    return this.phase === "pre" ? this.#pre(query) : filtered(this, query, this.next.resolve(query));
  }

  filterAnswer(query: Query, answer: Answer): Answer | PromiseLike<Answer> {
    if (answer.source === Source.Dropped) return answer;
    const [view, reply] = [viewQuery(query, this.groups), viewReply(answer)];
    return this.#call(() => this.plugin.hooks.post?.(view, reply), query, answer);
  }

  #pre(query: Query): Answer | PromiseLike<Answer> {
    const view = viewQuery(query, this.groups);
    return this.#call(() => this.plugin.hooks.pre?.(view), query);
  }

  /** `reply` is the answer so far, which only `post` has. */
  #call(hook: () => unknown, query: Query, reply?: Answer): Answer | PromiseLike<Answer> {
    let result: unknown;
    try {
      result = this.plugin.runner.run(hook);
    } catch (error) {
      return this.#fail(query, error);
    }
    if (!(result instanceof Promise)) return this.#apply(result, query, reply);
    const kept = query.keep();
    const copy = reply?.copy();
    return result.then(
      (late: unknown) => this.#apply(late, kept, copy),
      (error: unknown) => this.#fail(kept, error),
    );
  }

  #apply(result: unknown, query: Query, reply: Answer | undefined): Answer | PromiseLike<Answer> {
    if (result === undefined || result === null) return reply ?? this.next.resolve(query);
    try {
      const verdict = verdictFrom(result);
      query.trace?.("plugin", `${this.plugin.path}: ${this.phase}: ${verdict.action}`);
      return applyVerdict(verdict, query, reply, this.restart);
    } catch (error) {
      return this.#fail(query, error);
    }
  }

  #fail(query: Query, error: unknown): Answer {
    const fault = `${this.phase} failed for ${nameToText(query.key.name)} ${typeToText(query.type)}: ${messageOf(error)}`;
    this.plugin.runner.report(fault, query.now);
    query.trace?.("plugin", `${this.plugin.path}: ${fault}`);
    return failure(query, PLUGIN_FAILED);
  }
}
