/** The names of a zone that updates have changed. They take the place of the same names in its table. */
import { Labels } from "../wire/labels.ts";
import type { ResourceRecord } from "../wire/message.ts";
import { NameMap } from "../wire/name-map.ts";
import type { Name } from "../wire/name.ts";
import { isCut } from "./cuts.ts";
import { NONE } from "./table/layout.ts";
import type { RecordTable } from "./table/table.ts";
import type { ChangedName } from "./zone-data.ts";

/** A changed name, or an ancestor of one. */
export interface LayerEntry {
  /** Without these, it has those of the table. */
  records: ResourceRecord[] | undefined;
  changedBelow: number;
  /** How many more names below it have records than in the table. An empty non-terminal lasts only while one has. */
  gainedBelow: number;
}

const labels = new Labels();

export class Layer {
  /** Whether it has ever held a delegation or a DNAME. */
  hasCuts = false;
  readonly #entries = new NameMap<LayerEntry>();

  constructor(private readonly origin: Name) {}

  get(name: Labels, suffix: number): LayerEntry | undefined {
    return this.#entries.get(name, suffix);
  }

  /** `table` is the zone's own. */
  apply({ name, records }: ChangedName, table: RecordTable): void {
    labels.read(name);
    const before = this.get(labels, 0)?.records;
    const configured = table.find(labels);
    const isOwner = (held: ResourceRecord[] | undefined): boolean =>
      held === undefined ? configured !== NONE && table.firstSet(configured) !== NONE : held.length > 0;
    this.hasCuts ||= records?.some(({ type }) => isCut(type, name.length === this.origin.length)) === true;
    this.#change(0, (entry) => (entry.records = records));
    for (let suffix = 1; labels.length - labels.starts[suffix - 1] > this.origin.length; suffix++) {
      this.#change(suffix, (entry) => {
        entry.changedBelow += Number(records !== undefined) - Number(before !== undefined);
        entry.gainedBelow += Number(isOwner(records)) - Number(isOwner(before));
      });
    }
  }

  #change(suffix: number, change: (entry: LayerEntry) => void): void {
    const entry = this.get(labels, suffix) ?? { records: undefined, changedBelow: 0, gainedBelow: 0 };
    change(entry);
    if (entry.records === undefined && entry.changedBelow === 0) this.#entries.delete(labels.suffix(suffix));
    else this.#entries.set(labels.suffix(suffix), entry);
  }
}
