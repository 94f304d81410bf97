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
 * Misra and Gries's frequent items, in buckets. A new key lowers the weight of its bucket's lightest key, and takes
 * that slot at zero. A count runs from when its key took the slot, so a flood of one-off keys inflates none.
 */
class FrequentKeys<Key extends Uint8Array | Int32Array> {
  readonly #hashes = new Int32Array(SLOTS);
  readonly #weights = new Float64Array(SLOTS);
  readonly #counts = new Float64Array(SLOTS);

  /** `keys` has room for one key in each slot. */
  constructor(
    private readonly keys: Key,
    private readonly toText: (key: Key) => string,
  ) {}

  add(hash: number, key: Key): void {
    const first = (Math.imul(hash, SPREAD) >>> (32 - BUCKET_BITS)) * WAYS;
    let lightest = first;
    for (let slot = first; slot < first + WAYS; slot++) {
      if (this.#hashes[slot] === hash && this.#counts[slot] > 0) {
        this.#weights[slot]++;
        this.#counts[slot]++;
        return;
      }
      if (this.#weights[slot] < this.#weights[lightest]) lightest = slot;
    }
    if (--this.#weights[lightest] > 0) return;
    this.#hashes[lightest] = hash;
    this.#weights[lightest] = this.#counts[lightest] = 1;
    this.keys.set(key, lightest * (this.keys.length / SLOTS));
  }

  busiest(): TopEntry[] {
    const size = this.keys.length / SLOTS;
    // `subarray` gives the same kind of array.
    const nameIn = (slot: number): string => this.toText(this.keys.subarray(slot * size, (slot + 1) * size) as Key);
    const counts = this.#counts;
    const slots = [...counts.keys()].filter((slot) => counts[slot] > 0).toSorted((a, b) => counts[b] - counts[a]);
    return slots.slice(0, REPORTED).map((slot) => ({ name: nameIn(slot), count: counts[slot] }));
  }
}

export class Tops implements Observer {
  readonly #names = new FrequentKeys<Uint8Array>(new Uint8Array(SLOTS * MAX_NAME_BYTES), nameToText);
  readonly #blocked = new FrequentKeys<Uint8Array>(new Uint8Array(SLOTS * MAX_NAME_BYTES), nameToText);
  readonly #clients = new FrequentKeys<Int32Array>(new Int32Array(SLOTS * ADDRESS_WORDS), formatAddress);

  answered(query: Query, { source }: Answer): void {
    const { client } = query;
    let hash = 0;
    for (let word = 0; word < ADDRESS_WORDS; word++) hash = Math.imul(hash ^ (hash >>> 15) ^ client[word], SPREAD);
    this.#clients.add(hash, client);
    if (source === Source.Dropped || source === Source.Rejected || !query.hasQuestion) return;
    const { hashes, bytes } = query.labels;
    (source === Source.Blocked ? this.#blocked : this.#names).add(hashes[0], bytes);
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
