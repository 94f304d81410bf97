/** One worker's ranges, by upstream set and zone. The least recently used zone is evicted. */
import type { Name } from "../../wire/name.ts";
import type { Anchor } from "../anchors.ts";
import type { Range, SignedRecord } from "./range.ts";
import { ZoneRanges } from "./zone.ts";

/** Counts ranges and SOA records. It is several times the limit for one zone. */
export const MAX_RECORDS = 8192;
const HEX_PER_BYTE = 2;

/** What one validated denial adds. */
interface Addition {
  zone: Name;
  anchor: Anchor;
  soa: SignedRecord;
  /** At least one. */
  ranges: Range[];
}

export class RangeTable {
  /** Least recently used first. */
  readonly #zones = new Map<string, ZoneRanges>();
  #newest: ZoneRanges | undefined = undefined;
  #size = 0;

  get size(): number {
    return this.#size;
  }

  /** The closest zone at or above a name, which is in lower case. */
  closest(upstreamSet: number, name: Name, now: number): ZoneRanges | undefined {
    if (this.#size === 0) return undefined;
    const hex = name.toHex();
    for (let at = 0; at < name.length; at += name[at] + 1) {
      const id = idOf(upstreamSet, hex.slice(at * HEX_PER_BYTE));
      const zone = this.#zones.get(id);
      if (zone === undefined) continue;
      const isCurrent = now < zone.soa.expiresAt;
      if (isCurrent && zone === this.#newest) return zone;
      this.#take(id);
      if (!isCurrent) continue;
      this.#put(id, zone);
      return zone;
    }
    return undefined;
  }

  add(upstreamSet: number, { zone: name, anchor, soa, ranges }: Addition): void {
    const id = idOf(upstreamSet, name.toHex());
    let zone = this.#take(id);
    if (zone?.anchor !== anchor || !zone.fits(ranges[0])) zone = new ZoneRanges(name, anchor, ranges[0].nsec3, soa);
    if (soa.expiresAt >= zone.soa.expiresAt) zone.soa = soa;
    for (const range of ranges) if (zone.fits(range)) zone.add(range);
    this.#put(id, zone);
    if (this.#size > MAX_RECORDS) this.#makeRoom();
  }

  clear(): void {
    this.#zones.clear();
    this.#size = 0;
  }

  #makeRoom(): void {
    for (const id of this.#zones.keys()) {
      this.#take(id);
      if (this.#size <= MAX_RECORDS) return;
    }
  }

  #take(id: string): ZoneRanges | undefined {
    const zone = this.#zones.get(id);
    if (zone === undefined) return undefined;
    this.#zones.delete(id);
    this.#size -= zone.size + 1;
    return zone;
  }

  #put(id: string, zone: ZoneRanges): void {
    this.#zones.set(id, zone);
    this.#newest = zone;
    this.#size += zone.size + 1;
  }
}

function idOf(upstreamSet: number, hexName: string): string {
  return `${upstreamSet} ${hexName}`;
}
