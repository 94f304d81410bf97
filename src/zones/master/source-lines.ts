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

/** A list of places, in eight bytes each. */
export class SourceLines {
  readonly #labels: string[] = [];
  readonly #rows = new Rows<Column>(Column.Width);

  push({ label, line }: SourceLine): void {
    if (this.#labels.at(-1) !== label) this.#labels.push(label);
    const row = this.#rows.add();
    this.#rows.set(row, Column.Label, this.#labels.length - 1);
    this.#rows.set(row, Column.Line, line);
  }

  get(row: number): SourceLine {
    return { label: this.#labels[this.#rows.get(row, Column.Label)], line: this.#rows.get(row, Column.Line) };
  }
}
