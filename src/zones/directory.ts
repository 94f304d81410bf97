/** The zones as workers get them. It is a table of origins, so that a zone costs a worker nothing until it is asked. */
import { readU32, writeU32 } from "../wire/bytes.ts";
import { RecordType } from "../wire/types.ts";
import { TableBuilder } from "./table/builder.ts";
import type { RecordTable } from "./table/table.ts";
import type { ZoneChange, ZoneData } from "./zone-data.ts";

/** A zone's settings. Zones that have the same ones share one object. */
type ZoneOptions = Omit<ZoneData, "origin" | "tableAt">;

export interface ZoneDirectory {
  /** Each origin has one record, whose data is an `Entry`. */
  origins: SharedArrayBuffer;
  options: ZoneOptions[];
  /** What updates have changed. */
  changes: ZoneChange[];
}

const enum Entry {
  TableAt = 0,
  Options = 4,
  Bytes = 8,
}

/** By the buffer that the zones were compiled into, since updates change nothing but `changes`. */
const listings = new WeakMap<ArrayBufferLike, Omit<ZoneDirectory, "changes">>();
const NO_ZONES = new ArrayBuffer(0);

/** `zones` are all those of one configuration. */
export function directoryOf(zones: ZoneData[]): ZoneDirectory {
  return {
    ...listings.getOrInsertComputed(zones.at(0)?.tables ?? NO_ZONES, () => listingOf(zones)),
    changes: zones.filter(({ changes }) => changes).map(({ origin, changes = [] }) => ({ origin, changes })),
  };
}

function listingOf(zones: ZoneData[]): Omit<ZoneDirectory, "changes"> {
  const origins = new TableBuilder();
  const options: ZoneOptions[] = [];
  const numbers = new Map<unknown, number>();
  const data = new Uint8Array(Entry.Bytes);
  for (const { origin, tables, tableAt, hasCuts, public: isPublic, flatten, rotate, signing } of zones) {
    const number = numbers.getOrInsert(signing ?? [hasCuts, isPublic, flatten, rotate].join(), options.length);
    // Only the main thread checks an update's key.
    options[number] ??= { tables, hasCuts, public: isPublic, flatten, rotate, signing, updateKeys: [] };
    writeU32(data, Entry.TableAt, tableAt);
    writeU32(data, Entry.Options, number);
    origins.add({ name: origin, type: RecordType.SOA, ttl: 0, data });
  }
  return { origins: origins.build(), options };
}

/** The zone that has this number in a directory's `origins`. */
export function zoneAt(origins: RecordTable, number: number, options: ZoneOptions[]): ZoneData {
  const [{ name: origin, data }] = origins.recordsAt(number);
  return { ...options[readU32(data, Entry.Options)], origin, tableAt: readU32(data, Entry.TableAt) };
}

export function sizeOfTables({ options }: ZoneDirectory): number {
  return options.at(0)?.tables.byteLength ?? 0;
}
