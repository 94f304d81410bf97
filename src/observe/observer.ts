import type { Answer } from "../query/answer.ts";
import type { Query } from "../query/query.ts";

/** Sees every client's query with its finished reply. Both are borrowed, and the query may not have parsed. */
export interface Observer {
  answered(query: Query, reply: Answer): void;
  /** Called instead for a query over the rate limit. */
  limited?(query: Query, reply: Answer): void;
}
