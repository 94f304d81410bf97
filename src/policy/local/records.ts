import { type Answer, Source } from "../../query/answer.ts";
import { Canned } from "../../query/canned.ts";
import type { Query } from "../../query/query.ts";
import type { TypedData } from "../../wire/rdata.ts";
import { RecordType } from "../../wire/types.ts";

/** How many of a set's records take turns to come first. Each order is encoded and kept. */
const MAX_ORDERS = 8;

/** One name's records. Each type is encoded when it is first asked for, and the types that it lacks get NODATA. */
export class LocalRecords {
  #orders: Map<number, Canned[]> | undefined = undefined;

  constructor(
    private readonly records: TypedData[],
    private readonly ttl: number,
  ) {}

  answer(query: Query): Answer {
    const orders = this.#ordersOf(this.#typeFor(query.type));
    return orders[(Math.random() * orders.length) | 0].answer(query);
  }

  /** All missing types count as one, so that a client cannot make a denial be kept for each. */
  #typeFor(asked: number): number {
    const { records } = this;
    // RFC 8482 §4.1: one set is enough for ANY.
    if (asked === RecordType.ANY && records.length > 0) return records[0].type;
    for (let i = 0; i < records.length; i++) if (records[i].type === asked) return asked;
    return RecordType.NULL;
  }

  #ordersOf(type: number): Canned[] {
    const known = (this.#orders ??= new Map<number, Canned[]>());
    if (!known.has(type)) known.set(type, this.#encode(type));
    return known.get(type) ?? [];
  }

  #encode(type: number): Canned[] {
    const set = this.records.filter((record) => record.type === type);
    return Array.from({ length: Math.min(set.length, MAX_ORDERS) || 1 }, (_, first) => {
      const answers = [...set.slice(first), ...set.slice(0, first)];
      return new Canned({ source: Source.Local, ttl: this.ttl, answers });
    });
  }
}
