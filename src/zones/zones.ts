import { Labels } from "../wire/labels.ts";
import { MemoryBudget } from "./memory-budget.ts";
import { zoneAt, type ZoneDirectory } from "./directory.ts";
import { Layer } from "./layer.ts";
import { NONE } from "./table/layout.ts";
import { RecordTable } from "./table/table.ts";
import type { ZoneChange, ZoneData } from "./zone-data.ts";
import { Zone } from "./zone.ts";

const scratch = new Labels();

/** The zones that one worker serves. */
export class Zones {
  readonly #origins: RecordTable;
  /** These are by a zone's number in the directory. */
  readonly #layers = new Map<number, Layer>();
  readonly #open = new Map<number, Zone>();
  readonly #budget = new MemoryBudget();

  constructor(readonly directory: ZoneDirectory) {
    this.#origins = new RecordTable(directory.origins);
    for (const change of directory.changes) this.change(change);
  }

  get isEmpty(): boolean {
    return this.#origins.nameCount === 0;
  }

  /** As configured. */
  all(): ZoneData[] {
    return Array.from({ length: this.#origins.nameCount }, (_, number) => this.#dataOf(number));
  }

  /** Takes in an update, and drops every answer that was encoded from its zone. */
  change({ origin, changes }: ZoneChange): void {
    const number = this.#origins.find(scratch.read(origin));
    if (number === NONE) return;
    const { tables, tableAt } = this.#dataOf(number);
    const table = new RecordTable(tables, tableAt);
    const layer = this.#layers.getOrInsertComputed(number, () => new Layer(origin));
    for (const changed of changes) layer.apply(changed, table);
    this.#open.delete(number);
  }

  /** The zone with the longest origin at or above a name. */
  closest(labels: Labels): Zone | undefined {
    return this.#zoneOf(this.#origins.closest(labels));
  }

  /** The nearest zone strictly above a name. */
  above(labels: Labels): Zone | undefined {
    return this.#zoneOf(this.#origins.closest(labels, 1));
  }

  #zoneOf(number: number): Zone | undefined {
    if (number === NONE) return undefined;
    if (this.#budget.isExceeded) {
      // The names that are much asked for are soon decoded again.
      this.#open.clear();
      this.#budget.reset();
    }
    return this.#open.get(number) ?? this.#openZone(number);
  }

  #openZone(number: number): Zone {
    const zone = new Zone(this.#dataOf(number), this.#layers.get(number), this.#budget);
    this.#open.set(number, zone);
    return zone;
  }

  #dataOf(number: number): ZoneData {
    return zoneAt(this.#origins, number, this.directory.options);
  }
}
