import { type Answer, Source } from "../../query/answer.ts";
import { type AnswerTemplate, templateOf } from "../../query/template.ts";
import type { Query } from "../../query/query.ts";
import type { Resolver } from "../../query/resolver.ts";
import { Flag } from "../../wire/header.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import { lineToText, sharedLine } from "../../zones/master/source-lines.ts";
import { NONE } from "../../zones/table/layout.ts";
import { setAnswer } from "../../zones/table/reply.ts";
import { RecordTable } from "../../zones/table/table.ts";
import type { ExactTable } from "./exact-builder.ts";
import { withAnyFirst } from "./records.ts";

export function recordsIn({ bytes }: ExactTable): RecordTable {
  return new RecordTable(bytes.buffer);
}

/** Answers for the names in a table, and not for their subdomains. */
export class ExactNames implements Resolver {
  readonly #table: RecordTable;
  readonly #noData: AnswerTemplate;

  /** `placeOf` says where a name comes from, for a trace. */
  constructor(
    private readonly stage: string,
    names: ExactTable,
    private readonly next: Resolver,
    private readonly placeOf: (name: number) => string = (name) => lineToText(sharedLine(names.places, name)),
  ) {
    this.#table = recordsIn(names);
    this.#noData = templateOf({ source: Source.Local, ttl: names.ttl });
  }

  resolve(query: Query): Answer | PromiseLike<Answer> {
    const table = this.#table;
    const name = table.find(query.labels);
    const first = name === NONE ? NONE : table.firstSet(name);
    if (first === NONE || query.class !== RecordClass.IN) return this.next.resolve(query);
    query.trace?.(this.stage, `${this.placeOf(name)}: answers for the name`);
    // RFC 8482 §4.1: one set is enough for ANY.
    const set = query.type === RecordType.ANY ? first : table.findSet(name, query.type);
    if (set === NONE) return this.#noData.answer(query);
    return withAnyFirst(query, setAnswer(query, Flag.Response, table, set));
  }
}
