import type { Answer } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import type { Resolver } from "../../query/resolver.ts";
import { ErrorCode } from "../../wire/edns.ts";
import { typeToText } from "../../wire/types.ts";
import { LOCAL_NODATA } from "../denials.ts";

const FILTERED = { code: ErrorCode.Filtered, text: "this query type is blocked" };

/** `block_ipv6` and `blocked_query_types`. */
export class TypeFilter implements Resolver {
  constructor(
    private readonly types: ReadonlySet<number>,
    private readonly next: Resolver,
  ) {}

  resolve(query: Query): Answer | PromiseLike<Answer> {
    if (!this.types.has(query.type)) return this.next.resolve(query);
    query.trace?.("query type", `${typeToText(query.type)} queries get an empty answer`);
    // Not NXDOMAIN, which would deny the name's other types too (RFC 8020).
    return LOCAL_NODATA.answer(query, FILTERED);
  }
}
