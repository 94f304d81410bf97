import type { Log } from "../observe/log.ts";
import type { Answer } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { failure } from "../query/replies.ts";
import type { Resolver, SlowResolver } from "../query/resolver.ts";
import { ErrorCode } from "../wire/edns.ts";

const OVERLOADED = { code: ErrorCode.Other, text: "too many queries are waiting" };

/** The door to the slow path. It bounds the queries that wait, and turns the rest away at once. */
export class LoadLimit implements Resolver {
  #waiting = 0;
  #warnedAt = 0;
  readonly #leave = (): void => void this.#waiting--;

  constructor(
    private readonly limit: number,
    private readonly log: Log,
    private readonly next: SlowResolver,
  ) {}

  resolve(query: Query): Answer | Promise<Answer> {
    if (this.#waiting >= this.limit) return this.#shed(query);
    const answer = this.next.resolve(query.keep());
    this.#waiting++;
    answer.then(this.#leave, this.#leave);
    return answer;
  }

  #shed(query: Query): Answer {
    if (this.#warnedAt !== query.now)
      this.log.warn("max_clients queries are waiting for upstreams; failing new misses");
    this.#warnedAt = query.now;
    return failure(query, OVERLOADED);
  }
}
