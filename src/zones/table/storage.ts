/** What a table is built in. Millions of records as objects would take twenty times the memory. */
import { NONE } from "./layout.ts";

const FIRST_ROWS = 4;

/** Numbered rows of 32-bit columns. */
export class Rows<Column extends number> {
  count = 0;
  #cells: Int32Array;

  constructor(private readonly width: number) {
    this.#cells = new Int32Array(FIRST_ROWS * width);
  }

  /** A row of zeros. */
  add(): number {
    if (this.count * this.width === this.#cells.length) {
      const cells = new Int32Array(2 * this.#cells.length);
      cells.set(this.#cells);
      this.#cells = cells;
    }
    return this.count++;
  }

  get(row: number, column: Column): number {
    return this.#cells[row * this.width + column];
  }

  set(row: number, column: Column, value: number): void {
    this.#cells[row * this.width + column] = value;
  }
}

/** Byte strings, end to end. */
export class Bytes {
  bytes = new Uint8Array(256);
  length = 0;

  /** Gives the offset of `count` more bytes. */
  reserve(count: number): number {
    const at = this.length;
    this.length += count;
    if (this.length > this.bytes.length) {
      const bytes = new Uint8Array(Math.max(this.length, 2 * this.bytes.length));
      bytes.set(this.bytes);
      this.bytes = bytes;
    }
    return at;
  }

  append(from: Uint8Array, start: number, end: number): number {
    const at = this.reserve(end - start);
    copyBytes(from, start, end, this.bytes, at);
    return at;
  }
}

/** Gives the offset after the copy. For short runs a loop costs less than a view and `set`. */
export function copyBytes(from: Uint8Array, start: number, end: number, to: Uint8Array, at: number): number {
  for (let i = start; i < end; i++) to[at++] = from[i];
  return at;
}

const enum Link {
  Hash,
  Next,
  Width,
}

/** Finds rows by their hashes. Rows are added in order, from 0. */
export class HashChains {
  readonly #links = new Rows<Link>(Link.Width);
  #heads = new Int32Array(FIRST_ROWS).fill(NONE);

  add(hash: number): void {
    const row = this.#links.add();
    this.#links.set(row, Link.Hash, hash);
    if (row < this.#heads.length) return this.#link(row);
    this.#heads = new Int32Array(4 * row).fill(NONE);
    for (let each = 0; each <= row; each++) this.#link(each);
  }

  hashOf(row: number): number {
    return this.#links.get(row, Link.Hash);
  }

  /** The first row with this hash, or the next one after `previous`. */
  find(hash: number, previous: number = NONE): number {
    let row = previous === NONE ? this.#heads[hash & (this.#heads.length - 1)] : this.#links.get(previous, Link.Next);
    while (row !== NONE && this.hashOf(row) !== hash) row = this.#links.get(row, Link.Next);
    return row;
  }

  #link(row: number): void {
    const head = this.hashOf(row) & (this.#heads.length - 1);
    this.#links.set(row, Link.Next, this.#heads[head]);
    this.#heads[head] = row;
  }
}
