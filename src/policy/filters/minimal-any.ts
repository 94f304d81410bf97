import { type Answer, Source } from "../../query/answer.ts";
import { templateOf } from "../../query/template.ts";
import type { Query } from "../../query/query.ts";
import type { Resolver } from "../../query/resolver.ts";
import { stringsData } from "../../wire/rdata.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";

const HINFO = templateOf({
  source: Source.Local,
  ttl: 3600,
  answers: [{ type: RecordType.HINFO, data: stringsData(["RFC8482", ""]) }],
});

/** Answers ANY with one small record (RFC 8482 §4.2), so that it is no use for amplification. */
export class MinimalAny implements Resolver {
  constructor(private readonly next: Resolver) {}

  resolve(query: Query): Answer | PromiseLike<Answer> {
    if (query.type !== RecordType.ANY || query.class !== RecordClass.IN) return this.next.resolve(query);
    query.trace?.("minimal_any", "ANY is answered without asking an upstream");
    return HINFO.answer(query);
  }
}
