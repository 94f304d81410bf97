import { copyOf, WORD_BYTES, wordsFor, writeU16, writeU32 } from "../../wire/bytes.ts";
import { Labels } from "../../wire/labels.ts";
import type { ResourceRecord } from "../../wire/message.ts";
import { foldByte, type Name } from "../../wire/name.ts";
import { RecordType } from "../../wire/types.ts";
import { TableHeader, NONE, recordEnd, RecordField, SetField, SLOT_NAME_MASK, slotsFor } from "./layout.ts";
import { Names } from "./names.ts";
import { Bytes, copyBytes, HashChains, Rows } from "./storage.ts";

const MAX_SET_RECORDS = 0xffff;
const FNV_PRIME = 0x01000193;

const enum SetColumn {
  Type,
  Ttl,
  Count,
  DataBytes,
  First,
  Last,
  Next,
  Width,
}

const enum RecordColumn {
  Set,
  Offset,
  Next,
  Width,
}

export interface TableOptions {
  /** Every name must be at or below it. The names between then exist too, without records (RFC 4592 §2.2.2). */
  origin?: Name;
  /** Whether two records of a set are one. It is asked only of data that is equal but for case. */
  sameData?: (type: number, a: Uint8Array, b: Uint8Array) => boolean;
}

const labels = new Labels();

/**
 * Gathers records for a `RecordTable`. Names and sets are numbered from 0 as they come, which is not how the table
 * numbers them. A name's sets, and a set's records, keep their order.
 */
export class TableBuilder {
  readonly #names = new Names();
  readonly #firstSets = new Rows<0>(1);
  readonly #sets = new Rows<SetColumn>(SetColumn.Width);
  readonly #records = new Rows<RecordColumn>(RecordColumn.Width);
  readonly #recordIndex = new HashChains();
  /** The records, as the table has them. */
  readonly #data = new Bytes();
  readonly #originLabels: number | undefined;
  readonly #sameData: NonNullable<TableOptions["sameData"]>;

  constructor({ origin, sameData = (_, a, b) => Buffer.compare(a, b) === 0 }: TableOptions = {}) {
    this.#originLabels = origin && labels.read(origin).count;
    this.#sameData = sameData;
    if (origin !== undefined) this.addName(origin);
  }

  get nameCount(): number {
    return this.#names.count;
  }

  get recordCount(): number {
    return this.#records.count;
  }

  /** Gives the record's set. A duplicate is dropped. A set takes its lowest TTL (RFC 2181 §5.2), unless it is RRSIG. */
  add({ name, type, ttl, data }: Omit<ResourceRecord, "class">): number {
    return this.addTo(this.addName(name), type, ttl, data);
  }

  /** `add`, for a name that has its number. */
  addTo(name: number, type: number, ttl: number, data: Uint8Array): number {
    const sets = this.#sets;
    let set = this.findSet(name, type);
    if (set === NONE) set = this.#addSet(name, type, ttl);
    else if (ttl < this.ttlOf(set)) sets.set(set, SetColumn.Ttl, ttl);
    if (this.holds(set, data)) return set;
    const count = this.countOf(set);
    if (count === MAX_SET_RECORDS) throw new Error(`a name has over ${MAX_SET_RECORDS} records of one type`);
    const record = this.#addRecord(set, ttl, data);
    if (count === 0) sets.set(set, SetColumn.First, record);
    else this.#records.set(sets.get(set, SetColumn.Last), RecordColumn.Next, record);
    sets.set(set, SetColumn.Last, record);
    sets.set(set, SetColumn.Count, count + 1);
    sets.set(set, SetColumn.DataBytes, this.dataBytesOf(set) + data.length);
    return set;
  }

  /** Makes a name exist, if it does not yet, and gives its number. */
  addName(name: Name): number {
    const known = this.findName(name);
    if (known !== NONE) return known;
    const added = this.#addSuffix(0);
    const belowOrigin = labels.count - (this.#originLabels ?? labels.count);
    for (let suffix = 1; suffix < belowOrigin && this.#names.find(labels, suffix) === NONE; suffix++) {
      this.#addSuffix(suffix);
    }
    return added;
  }

  findName(name: Name): number {
    return this.#names.find(labels.read(name), 0);
  }

  nameOf(name: number): Name {
    return this.#names.get(name);
  }

  firstSet(name: number): number {
    return this.#firstSets.get(name, 0);
  }

  nextSet(set: number): number {
    return this.#sets.get(set, SetColumn.Next);
  }

  findSet(name: number, type: number): number {
    let set = this.firstSet(name);
    while (set !== NONE && this.typeOf(set) !== type) set = this.nextSet(set);
    return set;
  }

  typeOf(set: number): number {
    return this.#sets.get(set, SetColumn.Type);
  }

  ttlOf(set: number): number {
    return this.#sets.get(set, SetColumn.Ttl) >>> 0;
  }

  countOf(set: number): number {
    return this.#sets.get(set, SetColumn.Count);
  }

  dataBytesOf(set: number): number {
    return this.#sets.get(set, SetColumn.DataBytes);
  }

  firstDataOf(set: number): Uint8Array {
    return this.#dataOf(this.#sets.get(set, SetColumn.First));
  }

  holds(set: number, data: Uint8Array): boolean {
    if (this.countOf(set) === 0) return false;
    const index = this.#recordIndex;
    const hash = hashOf(set, data);
    for (let record = index.find(hash); record !== NONE; record = index.find(hash, record)) {
      const isInSet = this.#records.get(record, RecordColumn.Set) === set;
      if (isInSet && this.#sameData(this.typeOf(set), this.#dataOf(record), data)) return true;
    }
    return false;
  }

  /** The size of the table: a whole number of words. */
  get byteLength(): number {
    const entries = this.#names.bytes + this.#sets.count * SetField.Records + this.#data.length;
    return (this.#indexWords + wordsFor(entries)) * WORD_BYTES;
  }

  /** The table, in memory that threads can share. */
  build(): SharedArrayBuffer {
    const buffer = new SharedArrayBuffer(this.byteLength);
    this.writeTo(buffer);
    return buffer;
  }

  /** The buffer must hold `byteLength` zeros. Gives the names' numbers in the table's order. */
  writeTo(buffer: ArrayBufferLike): number[] {
    const names = this.#names;
    const bytes = new Uint8Array(buffer);
    const words = new Int32Array(buffer, 0, this.#indexWords);
    const slots = words.subarray(TableHeader.Words + names.count + 1);
    words[TableHeader.Names] = names.count;
    words[TableHeader.Slots] = slots.length;
    words[TableHeader.Records] = this.recordCount;
    words[TableHeader.Depth] = names.depth;
    let at = words.byteLength;
    const order = names.sorted(this.#originLabels ?? 0);
    order.forEach((name, rank) => {
      const hash = names.hashOf(name);
      let slot = hash & (slots.length - 1);
      while (slots[slot] !== 0) slot = (slot + 1) & (slots.length - 1);
      slots[slot] = (hash & ~SLOT_NAME_MASK) | (rank + 1);
      words[TableHeader.Words + rank] = at;
      at = names.write(name, bytes, at);
      for (let set = this.firstSet(name); set !== NONE; set = this.nextSet(set)) at = this.#writeSet(set, bytes, at);
    });
    words[TableHeader.Words + names.count] = at;
    return order;
  }

  get #indexWords(): number {
    return TableHeader.Words + this.nameCount + 1 + slotsFor(this.nameCount);
  }

  #addSuffix(suffix: number): number {
    const name = this.#names.add(labels, suffix);
    this.#firstSets.set(this.#firstSets.add(), 0, NONE);
    return name;
  }

  #addSet(name: number, type: number, ttl: number): number {
    const set = this.#sets.add();
    this.#sets.set(set, SetColumn.Type, type);
    this.#sets.set(set, SetColumn.Ttl, ttl);
    this.#sets.set(set, SetColumn.Next, NONE);
    let last = this.firstSet(name);
    while (last !== NONE && this.nextSet(last) !== NONE) last = this.nextSet(last);
    if (last === NONE) this.#firstSets.set(name, 0, set);
    else this.#sets.set(last, SetColumn.Next, set);
    return set;
  }

  #addRecord(set: number, ttl: number, data: Uint8Array): number {
    const at = this.#data.reserve(RecordField.Data);
    writeU32(this.#data.bytes, at + RecordField.Ttl, ttl);
    writeU16(this.#data.bytes, at + RecordField.DataLength, data.length);
    this.#data.append(data, 0, data.length);
    const record = this.#records.add();
    this.#records.set(record, RecordColumn.Set, set);
    this.#records.set(record, RecordColumn.Offset, at);
    this.#records.set(record, RecordColumn.Next, NONE);
    this.#recordIndex.add(hashOf(set, data));
    return record;
  }

  #dataOf(record: number): Uint8Array {
    const at = this.#records.get(record, RecordColumn.Offset);
    return copyOf(this.#data.bytes, at + RecordField.Data, recordEnd(this.#data.bytes, at));
  }

  #writeSet(set: number, to: Uint8Array, start: number): number {
    const records = this.#records;
    const from = this.#data.bytes;
    const type = this.typeOf(set);
    let at = start + SetField.Records;
    let record = this.#sets.get(set, SetColumn.First);
    for (; record !== NONE; record = records.get(record, RecordColumn.Next)) {
      const offset = records.get(record, RecordColumn.Offset);
      const end = copyBytes(from, offset, recordEnd(from, offset), to, at);
      // A signature has the TTL of the set that it covers (RFC 4034 §3).
      if (type !== RecordType.RRSIG) writeU32(to, at + RecordField.Ttl, this.ttlOf(set));
      at = end;
    }
    writeU16(to, start + SetField.Type, type);
    writeU16(to, start + SetField.Count, this.countOf(set));
    writeU32(to, start + SetField.Bytes, at - start - SetField.Records);
    return at;
  }
}

function hashOf(set: number, data: Uint8Array): number {
  let hash = Math.imul(set + 1, 0x9e3779b1);
  for (let at = 0; at < data.length; at++) hash = Math.imul(hash ^ foldByte(data[at]), FNV_PRIME);
  return hash ^ (hash >>> 15);
}
