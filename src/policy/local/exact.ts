import { type Answer, Source } from "../../query/answer.ts";
import { Canned } from "../../query/canned.ts";
import type { Query } from "../../query/query.ts";
import type { Resolver } from "../../query/resolver.ts";
import { Flag } from "../../wire/header.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import { NONE } from "../../zones/table/layout.ts";
import { setAnswer } from "../../zones/table/reply.ts";
import { RecordTable } from "../../zones/table/table.ts";
import { type ExactTable, PlaceColumn } from "./exact-builder.ts";

export function recordsIn({ bytes }: ExactTable): RecordTable {
  return new RecordTable(bytes.buffer);
}

/** Answers for the names in a table, and not for their subdomains. */
export class ExactNames implements Resolver {
  readonly #table: RecordTable;
  readonly #noData: Canned;

  /** `placeOf` says where a name comes from, for a trace. */
  constructor(
    private readonly stage: string,
    names: ExactTable,
    private readonly next: Resolver,
    private readonly placeOf: (name: number) => string = (name) => lineOf(names, name),
  ) {
    this.#table = recordsIn(names);
    this.#noData = new Canned({ source: Source.Local, ttl: names.ttl });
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
    const answer = setAnswer(query, Flag.Response, table, set);
    const count = table.countOf(set);
    if (count > 1) leadWithAny(answer, query.questionEnd, count);
    return answer;
  }
}

function lineOf({ files, places }: ExactTable, name: number): string {
  const row = name * PlaceColumn.Width;
  return `${files[places[row + PlaceColumn.File]]}: line ${places[row + PlaceColumn.Line]}`;
}

/** Clients take the first address, so one at random changes places with it. The records are all of one size. */
function leadWithAny({ bytes, length }: Answer, first: number, count: number): void {
  const size = (length - first) / count;
  const distance = size * ((Math.random() * count) | 0);
  for (let at = first; at < first + size; at++) {
    const byte = bytes[at];
    bytes[at] = bytes[at + distance];
    bytes[at + distance] = byte;
  }
}
