import { Answer, Source } from "../../query/answer.ts";
import { Canned } from "../../query/canned.ts";
import type { Query } from "../../query/query.ts";
import { sameError } from "../../query/replies.ts";
import type { Resolver } from "../../query/resolver.ts";
import { Rcode, rcodeOf } from "../../wire/header.ts";
import { type Name, nameToText } from "../../wire/name.ts";
import { locateRecords } from "../../wire/records.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import { PatternMap } from "../patterns.ts";
import type { Cloak } from "./cloak-rules.ts";
import { LocalRecords } from "./records.ts";

/** `cloaking_rules`: gives the names that match a pattern fixed addresses, or those of another name. */
export class Cloaking implements Resolver {
  readonly #rules: PatternMap<{ records: LocalRecords; target: Name | undefined; at: string }>;

  constructor(
    cloaks: Cloak[],
    private readonly ttl: number,
    private readonly restart: Resolver,
    private readonly next: Resolver,
  ) {
    this.#rules = new PatternMap(
      cloaks.map(({ pattern, records, target, at }) => [
        pattern,
        { records: new LocalRecords(records, ttl), target, at },
      ]),
    );
  }

  resolve(query: Query): Answer | PromiseLike<Answer> {
    const { type } = query;
    const rule = this.#rules.find(query.labels);
    if (rule === undefined || query.class !== RecordClass.IN || describesZone(type)) return this.next.resolve(query);
    const { target } = rule;
    query.cloaked = true;
    if (target === undefined || (type !== RecordType.A && type !== RecordType.AAAA)) {
      query.trace?.("cloaking", `${rule.at}: answers for the name`);
      return rule.records.answer(query);
    }
    query.trace?.("cloaking", `${rule.at}: gives the addresses of ${nameToText(target)}`);
    return this.#follow(query.keep(), target);
  }

  #follow(query: Query, target: Name): Answer | PromiseLike<Answer> {
    const answer = this.restart.resolve(query.about(target, query.type));
    return answer instanceof Answer ? this.#flatten(query, answer) : answer.then((late) => this.#flatten(query, late));
  }

  /** The target's addresses under the name that was asked. That name exists, even if the target does not. */
  #flatten(query: Query, answer: Answer): Answer {
    const { bytes, length, error } = answer;
    if (answer.source === Source.Dropped) return answer;
    const rcode = rcodeOf(bytes);
    if (rcode !== Rcode.NoError && rcode !== Rcode.NxDomain) return sameError(query, answer);
    const records = locateRecords(bytes, length).filter(
      ({ section, type }) => section === "answers" || type === RecordType.SOA,
    );
    const ttl = records.reduce((least, record) => Math.min(least, record.ttl), this.ttl);
    const answers = records
      .filter(({ type }) => type === query.type)
      .map(({ type, dataAt, end }) => ({ type, data: bytes.subarray(dataAt, end) }));
    const source = answer.source === Source.Blocked ? Source.Blocked : Source.Local;
    return new Canned({ source, ttl, answers }).answer(query, error);
  }
}

/** A cloak replaces a host, not the zone that it is in. */
function describesZone(type: number): boolean {
  return type === RecordType.NS || type === RecordType.SOA;
}
