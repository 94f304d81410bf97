import { Answer, Source } from "../../query/answer.ts";
import { Canned } from "../../query/canned.ts";
import type { Query } from "../../query/query.ts";
import { builtAnswer, sameError } from "../../query/replies.ts";
import type { Resolver } from "../../query/resolver.ts";
import { Flag, Rcode, rcodeOf } from "../../wire/header.ts";
import { decodeMessage } from "../../wire/message.ts";
import type { Name } from "../../wire/name.ts";
import { RecordType } from "../../wire/types.ts";

/** Answers with a CNAME record, followed by whatever the whole chain of stages gives for its target. */
export class Alias implements Resolver {
  readonly #alone: Canned;

  constructor(
    private readonly target: Name,
    private readonly ttl: number,
    private readonly restart: Resolver,
  ) {
    this.#alone = new Canned({ source: Source.Local, ttl, answers: [{ type: RecordType.CNAME, data: target }] });
  }

  resolve(query: Query): Answer | PromiseLike<Answer> {
    // RFC 1034 §4.3.2: a question that the alias itself answers is not followed.
    if (query.type === RecordType.CNAME || query.type === RecordType.ANY) return this.#alone.answer(query);
    const kept = query.keep();
    const answer = this.restart.resolve(kept.about(this.target, kept.type));
    return answer instanceof Answer ? this.#join(kept, answer) : answer.then((late) => this.#join(kept, late));
  }

  /** The response code is that of the chain's last name (RFC 6604 §3). */
  #join(query: Query, answer: Answer): Answer {
    if (answer.source === Source.Dropped) return answer;
    const rcode = rcodeOf(answer.bytes);
    if (rcode !== Rcode.NoError && rcode !== Rcode.NxDomain) return sameError(query, answer);
    const { answers, authorities } = decodeMessage(answer.bytes, answer.length);
    const alias = { ...query.key.question, type: RecordType.CNAME, ttl: this.ttl, data: this.target };
    const source = answer.source === Source.Blocked ? Source.Blocked : Source.Local;
    const draft = { flags: Flag.Response | rcode, answers: [alias, ...answers], authorities };
    return builtAnswer(query, draft, source, answer.error);
  }
}
