/**
 * How a record table lies in memory. It is never stored, so it has no version.
 *
 * In 32-bit words: the header, each name's offset in canonical order and the offset after the last, and the slots of
 * the hash index. Then, in bytes: each name with its length before it, and its sets. Offsets count from the header.
 */
import { readU16 } from "../../wire/bytes.ts";

/** No such name, set or record. */
export const NONE = -1;

export const enum TableHeader {
  Names,
  Slots,
  Records,
  /** The most labels in any name. */
  Depth,
  Words,
}

/** A set's fields, which its records follow. */
export const enum SetField {
  Type = 0,
  Count = 2,
  /** Of the records. */
  Bytes = 4,
  Records = 8,
}

/** A record is stored as it is sent, from its TTL on. */
export const enum RecordField {
  Ttl = 0,
  DataLength = 4,
  Data = 6,
}

export function recordEnd(bytes: Uint8Array, record: number): number {
  return record + RecordField.Data + readU16(bytes, record + RecordField.DataLength);
}

/** A slot holds a name's number plus one, under the top bits of its hash. Those settle most misses. */
export const SLOT_NAME_MASK = (1 << 25) - 1;
export const MAX_NAMES = 16_000_000;
/** It keeps every offset within a word, however many long names lie between the owners and their origin. */
export const MAX_NAME_MEBIBYTES = 512;

/** A power of two that leaves at least a third of the slots free. */
export function slotsFor(items: number): number {
  return 2 ** (32 - Math.clz32(items + (items >> 1)));
}
