/** The part of one zone's NSEC or NSEC3 chain that has been seen, in the chain's order. */
import { compareNames } from "../../wire/ancestry.ts";
import type { Nsec3 } from "../../wire/dnssec.ts";
import type { Name } from "../../wire/name.ts";
import type { Anchor } from "../anchors.ts";
import type { Range, SignedRecord } from "./range.ts";

/** The root zone has about 1,500. */
export const MAX_ZONE_RANGES = 2048;

export class ZoneRanges {
  readonly #ranges: Range[] = [];
  readonly #compare: (a: Uint8Array, b: Uint8Array) => number;

  /** `hashing` is any of its NSEC3 records, for the salt and iterations. No range outlives `soa`. */
  constructor(
    readonly name: Name,
    readonly anchor: Anchor,
    readonly hashing: Nsec3 | undefined,
    public soa: SignedRecord,
  ) {
    this.#compare = hashing === undefined ? compareNames : (a, b) => Buffer.compare(a, b);
  }

  get size(): number {
    return this.#ranges.length;
  }

  /** Whether a range is of the same chain. */
  fits({ nsec3 }: Range): boolean {
    const { hashing } = this;
    if (hashing === undefined || nsec3 === undefined) return hashing === nsec3;
    return hashing.iterations === nsec3.iterations && Buffer.compare(hashing.salt, nsec3.salt) === 0;
  }

  /** The only range that can start at a name or hash, or span it. Before the first comes the last. */
  near(position: Uint8Array, now: number): Range | undefined {
    const range = this.#ranges.at(this.#countUpTo(position) - 1);
    return range !== undefined && now < range.usableUntil ? range : undefined;
  }

  /** Removes the ranges that the new one contradicts, since they are from another version of the zone. */
  add(range: Range): void {
    const ranges = this.#ranges;
    let at = this.#countUpTo(range.start);
    const before = ranges.at(at - 1);
    if (before !== undefined && this.#holds(before, range.start)) {
      ranges.splice(at - 1, 1);
      at = Math.max(0, at - 1);
    }
    while (at < ranges.length && this.#holds(range, ranges[at].start)) ranges.splice(at, 1);
    while (at > 0 && this.#holds(range, ranges[0].start)) {
      ranges.shift();
      at--;
    }
    ranges.splice(at, 0, range);
    if (ranges.length > MAX_ZONE_RANGES) ranges.splice(Math.floor(Math.random() * ranges.length), 1);
  }

  /** Whether a position is at or after the start, and before the end. The last range wraps round to the first. */
  #holds({ start, end }: Range, position: Uint8Array): boolean {
    const isFromStart = this.#compare(start, position) <= 0;
    const isBeforeEnd = this.#compare(position, end) < 0;
    return this.#compare(start, end) < 0 ? isFromStart && isBeforeEnd : isFromStart || isBeforeEnd;
  }

  /** How many ranges start at or before a position. */
  #countUpTo(position: Uint8Array): number {
    let low = 0;
    for (let high = this.#ranges.length; low < high;) {
      const middle = (low + high) >> 1;
      if (this.#compare(this.#ranges[middle].start, position) <= 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
