import { Source } from "../../query/answer.ts";
import { builtAnswer, emptyAnswer } from "../../query/replies.ts";
import type { Resolver } from "../../query/resolver.ts";
import { Flag, Rcode } from "../../wire/header.ts";
import { nameFromText, sameName } from "../../wire/name.ts";
import { stringsData } from "../../wire/rdata.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";

/** RFC 4892 §2 */
const IDENTITY_NAMES = ["id.server", "hostname.bind"].map(nameFromText);

/** Names of this class, such as `version.bind` and `id.server`, describe whoever answers: they would name the upstream. */
export function answeringChaos(instanceName: string | undefined, next: Resolver): Resolver {
  const data = instanceName === undefined ? undefined : stringsData([instanceName]);
  return {
    resolve(query) {
      if (query.class !== RecordClass.CH) return next.resolve(query);
      const { name, type } = query.key.question;
      if (data !== undefined && type === RecordType.TXT && IDENTITY_NAMES.some((each) => sameName(each, name))) {
        const answers = [{ name, type, class: RecordClass.CH, ttl: 0, data }];
        return builtAnswer(query, { flags: Flag.Response | Flag.Authoritative, answers }, Source.Local);
      }
      query.trace?.("class", "queries in class CHAOS are not forwarded");
      return emptyAnswer(query, Rcode.Refused, Source.Local);
    },
  };
}
