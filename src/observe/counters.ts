/** Counts of answers. Each worker writes a row of its own, so counting needs no atomic operation. */
import { type Answer, Security, Source } from "../query/answer.ts";
import type { Protocol, Query } from "../query/query.ts";
import type { Rcode } from "../wire/header.ts";
import { bucketOf, type Latency, latencyOf } from "./latency.ts";
import { protocolIndex } from "./outcomes.ts";

/** Where each run of counts starts in a row. */
const enum Column {
  /** A count for each source and DNSSEC status together, so that one addition serves both. */
  Sources = 0,
  Protocols = 48,
  WaitedMs = 55,
  Buckets = 56,
  Rcodes = 72,
  Types = 104,
}

const SECURITIES = Security.Bogus + 1;

/** Past every assigned response code. Those above it are counted with it. */
export const LAST_RCODE = 31;
/** Past CAA, the highest type in common use. Those above it are counted with it. */
const LAST_TYPE = 263;
/** A whole number of processor cache lines, so that workers do not share one. */
const ROW = 368;

export class Counters {
  readonly #counts: Float64Array;
  readonly #row: number;

  static allocate(workers: number): SharedArrayBuffer {
    return new SharedArrayBuffer((workers + 1) * ROW * Float64Array.BYTES_PER_ELEMENT);
  }

  /** `thread` is a worker's number, or 0 for the main thread, which has no clients: its row is in no total. */
  constructor(memory: SharedArrayBuffer, thread: number) {
    this.#counts = new Float64Array(memory);
    this.#row = thread * ROW;
  }

  /** The clock is read only for a query that has waited. */
  count(query: Query, answer: Answer, source: Source): void {
    const counts = this.#counts;
    const row = this.#row;
    counts[row + Column.Sources + source * SECURITIES + answer.security]++;
    counts[row + Column.Protocols + protocolIndex(query.protocol)]++;
    counts[row + Column.Types + Math.min(query.type, LAST_TYPE)]++;
    if (answer.source === Source.Dropped) return;
    counts[row + Column.Rcodes + Math.min(answer.rcode, LAST_RCODE)]++;
    if (query.keptAt === 0) counts[row + Column.Buckets]++;
    else this.#waited(performance.now() - query.keptAt);
  }

  total(source: Source): number {
    let total = 0;
    for (let at = 0; at < SECURITIES; at++) total += this.#sum(Column.Sources + source * SECURITIES + at);
    return total;
  }

  totalValidated(security: Security): number {
    let total = 0;
    for (let at = Column.Sources + security; at < Column.Protocols; at += SECURITIES) total += this.#sum(at);
    return total;
  }

  totalOver(protocol: Protocol): number {
    return this.#sum(Column.Protocols + protocolIndex(protocol));
  }

  totalWith(rcode: Rcode): number {
    return this.#sum(Column.Rcodes + rcode);
  }

  /** By type number. Queries whose question could not be read are at 0. */
  get types(): number[] {
    return Array.from({ length: LAST_TYPE + 1 }, (_, type) => this.#sum(Column.Types + type));
  }

  get latency(): Latency {
    return latencyOf((bucket) => this.#sum(Column.Buckets + bucket), this.#sum(Column.WaitedMs));
  }

  #waited(ms: number): void {
    this.#counts[this.#row + Column.Buckets + bucketOf(ms)]++;
    this.#counts[this.#row + Column.WaitedMs] += ms;
  }

  #sum(column: number): number {
    let sum = 0;
    for (let at = ROW + column; at < this.#counts.length; at += ROW) sum += this.#counts[at];
    return sum;
  }
}
