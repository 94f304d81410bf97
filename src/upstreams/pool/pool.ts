import type { Answer } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import type { SlowResolver } from "../../query/resolver.ts";
import { type AttemptParts, Attempts } from "./attempts.ts";

/** A set of servers that can stand in for one another. It always answers, with SERVFAIL if it must. */
export class Pool implements SlowResolver {
  constructor(private readonly parts: AttemptParts) {}

  resolve(query: Query): Promise<Answer> {
    return new Promise((settle) => new Attempts(this.parts, query, settle).advance());
  }
}
