import type { Answer } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import type { Resolver } from "../../query/resolver.ts";
import { NameMap } from "../../wire/name-map.ts";
import { RecordClass } from "../../wire/types.ts";
import { LocalRecords } from "./records.ts";
import type { NamedEntry } from "./table.ts";

/** Answers for the names in a table, and not for their subdomains. */
export class ExactNames implements Resolver {
  readonly #names: NameMap<{ records: LocalRecords; at: string }>;

  constructor(
    private readonly stage: string,
    entries: NamedEntry[],
    ttl: number,
    private readonly next: Resolver,
  ) {
    this.#names = new NameMap(
      entries.map(({ name, records, at }) => [name, { records: new LocalRecords(records, ttl), at }]),
    );
  }

  resolve(query: Query): Answer | PromiseLike<Answer> {
    const found = this.#names.get(query.labels);
    if (found === undefined || query.class !== RecordClass.IN) return this.next.resolve(query);
    query.trace?.(this.stage, `${found.at}: answers for the name`);
    return found.records.answer(query);
  }
}
