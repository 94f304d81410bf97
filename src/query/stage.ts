import { Answer } from "./answer.ts";
import type { Query } from "./query.ts";
import type { Resolver } from "./resolver.ts";

/** Puts a resolver in front of the next. A stage that is not configured is `false`, and is not in the chain. */
export type Stage<Kind extends Resolver = Resolver> = false | ((next: Kind) => Kind);

export function chain<Kind extends Resolver>(stages: Stage<Kind>[], last: Kind): Kind {
  return stages.reduceRight((next, stage) => (stage ? stage(next) : next), last);
}

/** What a stage does with an answer on its way back. It sees hits too, so letting one pass must not allocate. */
export interface AnswerFilter {
  filterAnswer(query: Query, answer: Answer): Answer | PromiseLike<Answer>;
}

/** Filters an answer now or, with a kept query, when it comes. */
export function filtered(
  filter: AnswerFilter,
  query: Query,
  answer: Answer | PromiseLike<Answer>,
): Answer | PromiseLike<Answer> {
  return answer instanceof Answer ? filter.filterAnswer(query, answer) : filterLater(filter, query.keep(), answer);
}

async function filterLater(filter: AnswerFilter, query: Query, answer: PromiseLike<Answer>): Promise<Answer> {
  return filter.filterAnswer(query, await answer);
}
