import type { Answer } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import { builtAnswer, rewritten } from "../../query/replies.ts";
import type { Resolver } from "../../query/resolver.ts";
import { type AnswerFilter, filtered } from "../../query/stage.ts";
import { RecordCursor } from "../../wire/cursor.ts";
import { Flag } from "../../wire/header.ts";
import { decodeMessage, type ResourceRecord } from "../../wire/message.ts";
import { isServiceType, ParamCursor, SvcKey, withoutParams } from "../../wire/svcb.ts";
import { RecordType } from "../../wire/types.ts";
import { coveredType } from "../../zones/signed/records.ts";

const records = new RecordCursor();
const params = new ParamCursor();

/** Takes a blocked address family out of SVCB and HTTPS answers, where clients would otherwise still find it. */
export class HintFilter implements Resolver, AnswerFilter {
  readonly #keys: ReadonlySet<number>;

  constructor(
    private readonly addressTypes: number[],
    private readonly next: Resolver,
  ) {
    this.#keys = new Set(addressTypes.map((type) => (type === RecordType.A ? SvcKey.Ipv4Hint : SvcKey.Ipv6Hint)));
  }

  resolve(query: Query): Answer | PromiseLike<Answer> {
    const mayHint = isServiceType(query.type) || query.type === RecordType.ANY;
    return mayHint ? filtered(this, query, this.next.resolve(query)) : this.next.resolve(query);
  }

  filterAnswer(query: Query, answer: Answer): Answer {
    if (!answer.isRemote) return answer;
    records.overAll(answer.bytes, query.questionEnd);
    while (records.next(answer.bytes)) {
      if (this.addressTypes.includes(records.type)) return this.#strip(query, answer);
      if (isServiceType(records.type) && this.#mayHint(answer.bytes, records.dataAt, records.end))
        return this.#strip(query, answer);
    }
    return answer;
  }

  #mayHint(bytes: Uint8Array, dataAt: number, end: number): boolean {
    if (!params.over(bytes, dataAt, end)) return true;
    while (params.next(bytes)) if (this.#keys.has(params.key)) return true;
    return false;
  }

  #strip(query: Query, answer: Answer): Answer {
    query.trace?.("query type", "addresses of a blocked type are removed from the answer");
    return rewritten(query, () => {
      const { flags, answers, authorities, additionals } = decodeMessage(answer.bytes, answer.length);
      const draft = {
        flags: flags & ~Flag.AuthenticData,
        answers: this.#stripSection(answers),
        authorities: this.#stripSection(authorities),
        additionals: this.#stripSection(additionals),
      };
      return builtAnswer(query, draft, answer.source, answer.error);
    });
  }

  #stripSection(section: ResourceRecord[]): ResourceRecord[] {
    const edited = section.some(({ type, data }) => isServiceType(type) && this.#mayHint(data, 0, data.length));
    return section.flatMap((record) => {
      const subject = coveredType(record);
      if (this.addressTypes.includes(subject)) return [];
      if (!edited || !isServiceType(subject)) return record;
      const data = record.type === RecordType.RRSIG ? undefined : withoutParams(record.data, this.#keys);
      return data === undefined ? [] : { ...record, data };
    });
  }
}
