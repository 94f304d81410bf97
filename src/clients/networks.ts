import { type Address, ADDRESS_WORDS, type Network, prefixMask } from "../wire/address.ts";

/** Each network is its address words, then its mask words. */
const NETWORK_WORDS = 2 * ADDRESS_WORDS;
export const ADDRESS_BITS = 32 * ADDRESS_WORDS;

/** A short list of networks, tested without allocating. */
export class NetworkSet {
  readonly #words: Int32Array;

  constructor(networks: Network[]) {
    this.#words = Int32Array.from(
      networks.flatMap(({ address, bits }) => [...address, ...address.map((_, word) => prefixMask(bits, word))]),
    );
  }

  has(address: Address): boolean {
    const words = this.#words;
    for (let at = 0; at < words.length; at += NETWORK_WORDS) {
      let word = ADDRESS_WORDS - 1;
      while (word >= 0 && (address[word] & words[at + ADDRESS_WORDS + word]) === words[at + word]) word--;
      if (word < 0) return true;
    }
    return false;
  }
}

export interface NetworkEntry {
  network: Network;
  value: number;
}

/** Addresses as numbers, from `start` to just before `end`. */
interface Range {
  start: bigint;
  end: bigint;
  value: number;
}

/** Nested networks flattened into runs of addresses with one value, as plain data. */
export interface Runs {
  /** The first address of each run, in order. */
  starts: Uint32Array;
  values: Int32Array;
}

/** The longest prefix wins, and of equal networks the last. */
export function runsOf(entries: NetworkEntry[], otherwise: number): Runs {
  const everything = { start: 0n, end: 1n << BigInt(ADDRESS_BITS), value: otherwise };
  const runs = [...flatten([everything, ...entries.map(rangeOf)])].filter(([start]) => start < everything.end);
  return {
    starts: Uint32Array.from(runs.flatMap(([start]) => wordsOf(start))),
    values: Int32Array.from(runs, ([, value]) => value),
  };
}

export function valueAt({ starts, values }: Runs, address: Address): number {
  let low = 0;
  for (let high = values.length - 1; low < high;) {
    const middle = (low + high + 1) >> 1;
    if (startsAfter(starts, middle, address)) high = middle - 1;
    else low = middle;
  }
  return values[low];
}

function startsAfter(starts: Uint32Array, run: number, address: Address): boolean {
  for (let word = 0; word < ADDRESS_WORDS; word++) {
    const start = starts[ADDRESS_WORDS * run + word];
    if (start !== address[word] >>> 0) return start > address[word] >>> 0;
  }
  return false;
}

/** A number for each address, by longest prefix. A lookup is one binary search. */
export class NetworkMap {
  readonly #runs: Runs;

  constructor(entries: NetworkEntry[], otherwise: number) {
    this.#runs = runsOf(entries, otherwise);
  }

  get(address: Address): number {
    return valueAt(this.#runs, address);
  }
}

function rangeOf({ network, value }: NetworkEntry): Range {
  const start = numberOf(network.address);
  return { start, end: start + (1n << BigInt(ADDRESS_BITS - network.bits)), value };
}

export function numberOf(address: Address): bigint {
  return address.reduce((high, word) => (high << 32n) | BigInt(word >>> 0), 0n);
}

export function wordsOf(address: bigint): number[] {
  return [96n, 64n, 32n, 0n].map((shift) => Number(BigInt.asUintN(32, address >> shift)));
}

/** Each address where the innermost range changes, in order, with that range's value. Ranges nest or are apart. */
function flatten(ranges: Range[]): Map<bigint, number> {
  const runs = new Map<bigint, number>();
  const open: Range[] = [];
  const closeUpTo = (address: bigint): void => {
    for (let inner = open.length - 1; inner > 0 && open[inner].end <= address; inner--) {
      runs.set(open[inner].end, open[inner - 1].value);
      open.pop();
    }
  };
  for (const range of ranges.toSorted((a, b) => Number(a.start - b.start || b.end - a.end))) {
    closeUpTo(range.start);
    runs.set(range.start, range.value);
    open.push(range);
  }
  closeUpTo(open[0].end);
  return runs;
}
