import type { Answer } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import type { Resolver } from "../query/resolver.ts";
import { NameMap } from "../wire/name-map.ts";
import type { Name } from "../wire/name.ts";

/** `forwarding_rules`. It only marks the query, and the mark is in the cache key, so no other upstream sees the name. */
export class Forwarding implements Resolver {
  readonly #sets: NameMap<number>;

  constructor(
    forwarded: [Name, number][],
    private readonly next: Resolver,
  ) {
    this.#sets = new NameMap(forwarded);
  }

  resolve(query: Query): Answer | Promise<Answer> {
    const set = this.#sets.closest(query.labels);
    if (set !== undefined) {
      query.key.upstreamSet = set;
      query.forwarded = true;
      query.trace?.("forwarding", "a line of forwarding_rules covers the name");
    }
    return this.next.resolve(query);
  }
}
