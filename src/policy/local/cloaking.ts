import { aliasSource, followAlias, lowestTtl } from "../../query/alias.ts";
import type { Answer } from "../../query/answer.ts";
import { templateOf } from "../../query/template.ts";
import type { Query } from "../../query/query.ts";
import type { Resolver } from "../../query/resolver.ts";
import type { Message } from "../../wire/message.ts";
import { type Name, nameToText } from "../../wire/name.ts";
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
    return followAlias(query, target, this.restart, this.#flatten);
  }

  /** The target's addresses under the name that was asked. That name exists, even if the target does not. */
  readonly #flatten = (query: Query, rest: Message, found: Answer): Answer => {
    const soa = rest.authorities.filter(({ type }) => type === RecordType.SOA);
    const ttl = Math.min(this.ttl, lowestTtl([...rest.answers, ...soa]));
    const answers = rest.answers.filter(({ type }) => type === query.type);
    return templateOf({ source: aliasSource(found), ttl, answers }).answer(query, found.error);
  };
}

/** A cloak replaces a host, not the zone that it is in. */
function describesZone(type: number): boolean {
  return type === RecordType.NS || type === RecordType.SOA;
}
