import { Source } from "../../query/answer.ts";
import { emptyAnswer } from "../../query/replies.ts";
import type { Resolver } from "../../query/resolver.ts";
import { Rcode } from "../../wire/header.ts";
import { RecordClass } from "../../wire/types.ts";

/** Names of this class, such as `version.bind` and `id.server`, describe whoever answers: they would name the upstream. */
export function refusingChaos(next: Resolver): Resolver {
  return {
    resolve(query) {
      if (query.class !== RecordClass.CH) return next.resolve(query);
      query.trace?.("class", "queries in class CHAOS are not forwarded");
      return emptyAnswer(query, Rcode.Refused, Source.Local);
    },
  };
}
