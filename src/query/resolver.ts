import type { Answer } from "./answer.ts";
import type { Query } from "./query.ts";

/** Anything that answers queries. It stays synchronous until it must wait, so a cache hit makes no promise. */
export interface Resolver {
  resolve(query: Query): Answer | Promise<Answer>;
}

/** A resolver that always waits. It is given kept queries only. */
export interface SlowResolver extends Resolver {
  resolve(query: Query): Promise<Answer>;
}
