import type { Answer } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import type { Resolver } from "../query/resolver.ts";
import type { CacheStore } from "./store.ts";

/** Answers from the cache, and passes a miss on. */
export class CacheLookup implements Resolver {
  constructor(
    private readonly store: CacheStore,
    private readonly next: Resolver,
  ) {}

  resolve(query: Query): Answer | PromiseLike<Answer> {
    return this.store.get(query) ?? this.next.resolve(query);
  }
}
