import { aliasAnswer, chainOf, followAlias } from "../query/alias.ts";
import { type Answer, Source } from "../query/answer.ts";
import { type AnswerTemplate, templateOf } from "../query/template.ts";
import type { Query } from "../query/query.ts";
import type { Resolver } from "../query/resolver.ts";
import type { Name } from "../wire/name.ts";
import { RecordType } from "../wire/types.ts";

/** Answers with a CNAME record, followed by whatever the whole chain of stages gives for its target. */
export class Alias implements Resolver {
  readonly #alone: AnswerTemplate;

  constructor(
    private readonly target: Name,
    private readonly ttl: number,
    private readonly restart: Resolver,
  ) {
    this.#alone = templateOf({ source: Source.Local, ttl, answers: [{ type: RecordType.CNAME, data: target }] });
  }

  resolve(query: Query): Answer | PromiseLike<Answer> {
    // RFC 1034 §4.3.2: a question that the alias itself answers is not followed.
    if (query.type === RecordType.CNAME || query.type === RecordType.ANY) return this.#alone.answer(query);
    return followAlias(query, this.target, this.restart, (kept, rest, found) => {
      const alias = { ...kept.key.question, type: RecordType.CNAME, ttl: this.ttl, data: this.target };
      return aliasAnswer(kept, { ...chainOf([alias], rest), additionals: [] }, found);
    });
  }
}
