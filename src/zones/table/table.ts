import { compareNames } from "../../wire/ancestry.ts";
import { copyOf, readU16, readU32, WORD_BYTES } from "../../wire/bytes.ts";
import type { Labels } from "../../wire/labels.ts";
import type { ResourceRecord } from "../../wire/message.ts";
import type { Name } from "../../wire/name.ts";
import { RecordClass } from "../../wire/types.ts";
import { TableHeader, NONE, recordEnd, RecordField, SetField, SLOT_NAME_MASK } from "./layout.ts";
import { isSuffix } from "./names.ts";

/**
 * Reads what a `TableBuilder` wrote. A name is known by its number in canonical order (RFC 4034 §6.1), so those below
 * it follow it. A set is known by its offset in `bytes`. What gives either number allocates nothing, or gives `NONE`.
 */
export class RecordTable {
  readonly bytes: Uint8Array;
  readonly nameCount: number;
  readonly recordCount: number;
  readonly #words: Int32Array;
  readonly #firstSlot: number;
  readonly #slotMask: number;
  readonly #depth: number;

  constructor(buffer: ArrayBufferLike, offset: number = 0) {
    const words = (this.#words = new Int32Array(buffer, offset, (buffer.byteLength - offset) / WORD_BYTES));
    this.nameCount = words[TableHeader.Names];
    this.recordCount = words[TableHeader.Records];
    this.bytes = new Uint8Array(buffer, offset, words[TableHeader.Words + this.nameCount]);
    this.#firstSlot = TableHeader.Words + this.nameCount + 1;
    this.#slotMask = words[TableHeader.Slots] - 1;
    this.#depth = words[TableHeader.Depth];
  }

  /** A name, or one of its suffixes. */
  find(labels: Labels, suffix: number = 0): number {
    const words = this.#words;
    const hash = labels.hashes[suffix];
    for (let slot = hash & this.#slotMask; ; slot = (slot + 1) & this.#slotMask) {
      const held = words[this.#firstSlot + slot];
      if (held === 0) return NONE;
      if (((held ^ hash) & ~SLOT_NAME_MASK) !== 0) continue;
      const name = (held & SLOT_NAME_MASK) - 1;
      if (isSuffix(labels, suffix, this.bytes, words[TableHeader.Words + name])) return name;
    }
  }

  /** The name or its suffix `from` or, failing that, its nearest ancestor in the table. */
  closest(labels: Labels, from: number = 0): number {
    for (let suffix = Math.max(from, labels.count - this.#depth); suffix <= labels.count; suffix++) {
      const name = this.find(labels, suffix);
      if (name !== NONE) return name;
    }
    return NONE;
  }

  /** The last name that does not sort after this one. Those before it have the numbers below. */
  atOrBefore(name: Name): number {
    let [low, high] = [0, this.nameCount];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (compareNames(this.nameOf(middle), name) <= 0) low = middle + 1;
      else high = middle;
    }
    return low - 1;
  }

  /** In lower case. */
  nameOf(name: number): Name {
    const at = this.#words[TableHeader.Words + name];
    return copyOf(this.bytes, at + 1, at + 1 + this.bytes[at]);
  }

  firstSet(name: number): number {
    const at = this.#words[TableHeader.Words + name];
    return this.#within(name, at + 1 + this.bytes[at]);
  }

  nextSet(name: number, set: number): number {
    return this.#within(name, this.endOf(set));
  }

  findSet(name: number, type: number): number {
    let set = this.firstSet(name);
    while (set !== NONE && this.typeOf(set) !== type) set = this.nextSet(name, set);
    return set;
  }

  typeOf(set: number): number {
    return readU16(this.bytes, set + SetField.Type);
  }

  countOf(set: number): number {
    return readU16(this.bytes, set + SetField.Count);
  }

  /** The offset after its last record. */
  endOf(set: number): number {
    return set + SetField.Records + readU32(this.bytes, set + SetField.Bytes);
  }

  /** Copies of a set's records. */
  recordsOf(set: number, owner: Name): ResourceRecord[] {
    const { bytes } = this;
    const type = this.typeOf(set);
    const records: ResourceRecord[] = [];
    for (let at = set + SetField.Records, end = this.endOf(set); at < end; at = recordEnd(bytes, at)) {
      const data = copyOf(bytes, at + RecordField.Data, recordEnd(bytes, at));
      records.push({ name: owner, type, class: RecordClass.IN, ttl: readU32(bytes, at + RecordField.Ttl), data });
    }
    return records;
  }

  /** Copies of all a name's records, set by set. */
  recordsAt(name: number): ResourceRecord[] {
    const owner = this.nameOf(name);
    const records: ResourceRecord[] = [];
    for (let set = this.firstSet(name); set !== NONE; set = this.nextSet(name, set)) {
      for (const record of this.recordsOf(set, owner)) records.push(record);
    }
    return records;
  }

  *records(): Generator<ResourceRecord> {
    for (let name = 0; name < this.nameCount; name++) yield* this.recordsAt(name);
  }

  #within(name: number, set: number): number {
    return set < this.#words[TableHeader.Words + name + 1] ? set : NONE;
  }
}
