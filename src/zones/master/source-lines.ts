import { Rows } from "../table/storage.ts";

/** Where something was written. */
export interface SourceLine {
  /** What messages call the text. */
  label: string;
  line: number;
}

export function lineToText({ label, line }: SourceLine): string {
  return `${label}: line ${line}`;
}

const enum Column {
  Label,
  Line,
  Width,
}

/** Plain data over shared memory, with a row of `Column`s for each line. */
export interface SharedLines {
  labels: string[];
  cells: Int32Array;
}

/** Numbered lines, in eight bytes each. */
export class SourceLines {
  readonly #labels: string[] = [];
  readonly #rows = new Rows<Column>(Column.Width);

  set(row: number, { label, line }: SourceLine): void {
    if (this.#labels.at(-1) !== label) this.#labels.push(label);
    while (this.#rows.count <= row) this.#rows.add();
    this.#rows.set(row, Column.Label, this.#labels.length - 1);
    this.#rows.set(row, Column.Line, line);
  }

  get(row: number): SourceLine {
    return { label: this.#labels[this.#rows.get(row, Column.Label)], line: this.#rows.get(row, Column.Line) };
  }

  /** These rows, numbered in this order. */
  share(order: number[]): SharedLines {
    const count = this.#rows.count === 0 ? 0 : order.length * Column.Width;
    const cells = new Int32Array(new SharedArrayBuffer(count * Int32Array.BYTES_PER_ELEMENT));
    for (let at = 0; at < count; at++)
      cells[at] = this.#rows.get(order[Math.floor(at / Column.Width)], at % Column.Width);
    return { labels: this.#labels, cells };
  }
}

export function sharedLine({ labels, cells }: SharedLines, row: number): SourceLine {
  return { label: labels[cells[row * Column.Width + Column.Label]], line: cells[row * Column.Width + Column.Line] };
}
