/** The busiest names and clients, in fixed memory and without allocating for a query. */
import type { Config } from "../config/schema.ts";
import { type Answer, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { SPREAD } from "../system/int-map.ts";
import { ADDRESS_WORDS, formatAddress } from "../wire/address.ts";
import { MAX_NAME_BYTES, nameToText } from "../wire/name.ts";
import type { Observer } from "./observer.ts";

const BUCKET_BITS = 7;
const WAYS = 8;
const SLOTS = WAYS << BUCKET_BITS;
const NO_SLOT = -1;
/** A worker reports more than is shown, since the workers' rankings differ. */
const REPORTED = 100;
const SHOWN = 25;

export interface TopEntry {
  name: string;
  count: number;
  /** For a client, its lease name or MAC address, if it is known. */
  device?: string | undefined;
}

export type TopCounts = Record<"names" | "blocked" | "clients", TopEntry[]>;

/**
 * Misra and Gries's frequent items, in buckets: a newcomer wears down the weakest holder, and takes its slot when
 * nothing is left of it. A count runs from when its key took the slot, so a flood of one-off keys inflates none.
 */
class Frequent {
  readonly #hashes = new Int32Array(SLOTS);
  readonly #strengths = new Float64Array(SLOTS);
  readonly #counts = new Float64Array(SLOTS);

  /** Returns the slot that the key has just taken, if it has: the caller keeps the keys. */
  add(hash: number): number {
    const first = (Math.imul(hash, SPREAD) >>> (32 - BUCKET_BITS)) * WAYS;
    let weakest = first;
    for (let slot = first; slot < first + WAYS; slot++) {
      if (this.#hashes[slot] === hash && this.#counts[slot] > 0) {
        this.#strengths[slot]++;
        this.#counts[slot]++;
        return NO_SLOT;
      }
      if (this.#strengths[slot] < this.#strengths[weakest]) weakest = slot;
    }
    if (--this.#strengths[weakest] > 0) return NO_SLOT;
    this.#hashes[weakest] = hash;
    this.#strengths[weakest] = this.#counts[weakest] = 1;
    return weakest;
  }

  busiest(nameIn: (slot: number) => string): TopEntry[] {
    const counts = this.#counts;
    const slots = [...counts.keys()].filter((slot) => counts[slot] > 0).toSorted((a, b) => counts[b] - counts[a]);
    return slots.slice(0, REPORTED).map((slot) => ({ name: nameIn(slot), count: counts[slot] }));
  }
}

class FrequentNames {
  readonly #frequent = new Frequent();
  readonly #names = new Uint8Array(SLOTS * MAX_NAME_BYTES);

  add({ labels }: Query): void {
    const slot = this.#frequent.add(labels.hashes[0]);
    if (slot !== NO_SLOT) this.#names.set(labels.bytes, slot * MAX_NAME_BYTES);
  }

  busiest(): TopEntry[] {
    return this.#frequent.busiest((slot) => nameToText(this.#names.subarray(slot * MAX_NAME_BYTES)));
  }
}

class FrequentClients {
  readonly #frequent = new Frequent();
  readonly #addresses = new Int32Array(SLOTS * ADDRESS_WORDS);

  add({ client }: Query): void {
    let hash = 0;
    for (let word = 0; word < ADDRESS_WORDS; word++) hash = Math.imul(hash ^ (hash >>> 15) ^ client[word], SPREAD);
    const slot = this.#frequent.add(hash);
    if (slot !== NO_SLOT) this.#addresses.set(client, slot * ADDRESS_WORDS);
  }

  busiest(): TopEntry[] {
    return this.#frequent.busiest((slot) =>
      formatAddress(this.#addresses.subarray(slot * ADDRESS_WORDS, (slot + 1) * ADDRESS_WORDS)),
    );
  }
}

export class Tops implements Observer {
  readonly #names = new FrequentNames();
  readonly #blocked = new FrequentNames();
  readonly #clients = new FrequentClients();

  answered(query: Query, { source }: Answer): void {
    this.#clients.add(query);
    if (source === Source.Dropped || source === Source.Rejected || !query.hasQuestion) return;
    (source === Source.Blocked ? this.#blocked : this.#names).add(query);
  }

  counts(): TopCounts {
    return { names: this.#names.busiest(), blocked: this.#blocked.busiest(), clients: this.#clients.busiest() };
  }
}

/** The counts outlive a reload. */
export function topsFor(config: Config, previous: Tops | undefined): Tops | undefined {
  return config.admin?.top ? (previous ?? new Tops()) : undefined;
}

export function mergeTops(workers: TopCounts[]): TopCounts {
  const merge = (kind: keyof TopCounts): TopEntry[] => {
    const sums = new Map<string, number>();
    for (const { name, count } of workers.flatMap((tops) => tops[kind])) sums.set(name, (sums.get(name) ?? 0) + count);
    return Array.from(sums, ([name, count]) => ({ name, count }))
      .toSorted((a, b) => b.count - a.count)
      .slice(0, SHOWN);
  };
  return { names: merge("names"), blocked: merge("blocked"), clients: merge("clients") };
}
