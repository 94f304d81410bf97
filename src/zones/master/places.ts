import { Rows } from "../table/storage.ts";

/** Where something was written. */
export interface Place {
  /** What messages call the text. */
  label: string;
  line: number;
}

export function placeToText({ label, line }: Place): string {
  return `${label}: line ${line}`;
}

const enum Column {
  Label,
  Line,
  Width,
}

/** A list of places, in eight bytes each. */
export class Places {
  readonly #labels: string[] = [];
  readonly #rows = new Rows<Column>(Column.Width);

  push({ label, line }: Place): void {
    if (this.#labels.at(-1) !== label) this.#labels.push(label);
    const row = this.#rows.add();
    this.#rows.set(row, Column.Label, this.#labels.length - 1);
    this.#rows.set(row, Column.Line, line);
  }

  get(row: number): Place {
    return { label: this.#labels[this.#rows.get(row, Column.Label)], line: this.#rows.get(row, Column.Line) };
  }
}
