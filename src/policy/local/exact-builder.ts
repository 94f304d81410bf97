/** Gathers exact names and their addresses into a record table that the workers share. */
import { reverseName } from "../../wire/address.ts";
import { copyOf } from "../../wire/bytes.ts";
import { type Name, nameFromText } from "../../wire/name.ts";
import type { TypedData } from "../../wire/rdata.ts";
import { RecordType } from "../../wire/types.ts";
import { type SharedLines, type SourceLine, SourceLines } from "../../zones/master/source-lines.ts";
import { TableBuilder } from "../../zones/table/builder.ts";
import { NONE } from "../../zones/table/layout.ts";
import { MAX_ADDRESSES, tooManyAddresses } from "./fields.ts";

/** Reverse names and parents count too. */
const MAX_NAMES = 8_000_000;

/** Plain data over shared memory, so sending it to a worker copies no name. */
export interface ExactTable {
  /** A `RecordTable`. A name without records is there as the parent of another. */
  bytes: Uint8Array;
  ttl: number;
  /** Where each name was first given, if it came from a file. */
  places: SharedLines;
}

export class TableFull extends Error {}

export class ExactBuilder {
  readonly #table = new TableBuilder();
  readonly #places = new SourceLines();

  constructor(private readonly ttl: number) {}

  add(name: Name, { type, data }: TypedData, place?: SourceLine): void {
    const table = this.#table;
    const owner = table.addName(name);
    if (table.firstSet(owner) === NONE) {
      addParents(table, name);
      if (table.nameCount > MAX_NAMES)
        throw new TableFull(`there are over ${MAX_NAMES} names, with their reverse names and parents`);
      if (place !== undefined) this.#places.set(owner, place);
    }
    if (this.#recordsAt(owner) === MAX_ADDRESSES) {
      const set = table.findSet(owner, type);
      if (set === NONE || !table.holds(set, data)) throw tooManyAddresses();
    }
    table.addTo(owner, type, this.ttl, data);
  }

  /** Maps an address back to a name. The first name wins, and `0.0.0.0` and `::` are nobody's address. */
  addReverse(address: TypedData, name: Name, place?: SourceLine): void {
    if (address.data.every((byte) => byte === 0)) return;
    const reverse = nameFromText(reverseName(address.data));
    const known = this.#table.findName(reverse);
    if (known === NONE || this.#table.firstSet(known) === NONE)
      this.add(reverse, { type: RecordType.PTR, data: name }, place);
  }

  /** Undefined if it has no names. */
  build(): ExactTable | undefined {
    if (this.#table.nameCount === 0) return undefined;
    const bytes = new Uint8Array(new SharedArrayBuffer(this.#table.byteLength));
    const order = this.#table.writeTo(bytes.buffer);
    return { bytes, ttl: this.ttl, places: this.#places.share(order) };
  }

  #recordsAt(name: number): number {
    const table = this.#table;
    let count = 0;
    for (let set = table.firstSet(name); set !== NONE; set = table.nextSet(set)) count += table.countOf(set);
    return count;
  }
}

/** Makes every name above this one exist, but for the root. */
export function addParents(table: TableBuilder, name: Name): void {
  for (let at = name[0] + 1; name[at] > 0; at += name[at] + 1) {
    const before = table.nameCount;
    table.addName(copyOf(name, at));
    if (table.nameCount === before) return;
  }
}
