import { Labels } from "../wire/labels.ts";
import { NameMap } from "../wire/name-map.ts";
import { Allowance } from "./allowance.ts";
import { Layer } from "./layer.ts";
import { RecordTable } from "./table/table.ts";
import type { ZoneChange, ZoneData } from "./zone-data.ts";
import { Zone } from "./zone.ts";

interface Served {
  data: ZoneData;
  layer: Layer | undefined;
  /** Made when it is first asked for. */
  zone: Zone | undefined;
}

const scratch = new Labels();

/** The zones that one worker serves. */
export class Zones {
  readonly #byOrigin = new NameMap<Served>();
  readonly #open = new Set<Served>();
  readonly #allowance = new Allowance();

  constructor(zones: ZoneData[]) {
    for (const data of zones) {
      const served = { data, layer: undefined, zone: undefined };
      this.#byOrigin.set(data.origin, served);
      if (data.changes !== undefined) this.change({ origin: data.origin, changes: data.changes });
    }
  }

  get isEmpty(): boolean {
    return this.#byOrigin.isEmpty;
  }

  /** Takes in an update, and drops every answer that was encoded from its zone. */
  change({ origin, changes }: ZoneChange): void {
    const served = this.#byOrigin.get(scratch.read(origin));
    if (served === undefined) return;
    const table = new RecordTable(served.data.tables, served.data.tableAt);
    served.layer ??= new Layer(origin);
    for (const changed of changes) served.layer.apply(changed, table);
    served.zone = undefined;
  }

  /** The zone with the longest origin at or above a name. */
  closest(labels: Labels): Zone | undefined {
    return this.#zoneOf(this.#byOrigin.closest(labels));
  }

  /** The nearest zone strictly above a name. */
  above(labels: Labels): Zone | undefined {
    return this.#zoneOf(this.#byOrigin.closest(labels, 1));
  }

  #zoneOf(served: Served | undefined): Zone | undefined {
    if (served === undefined) return undefined;
    if (this.#allowance.isSpent) this.#closeAll();
    return served.zone ?? this.#openZone(served);
  }

  #openZone(served: Served): Zone {
    this.#open.add(served);
    return (served.zone = new Zone(served.data, served.layer, this.#allowance));
  }

  /** The names that are much asked for are soon decoded again. */
  #closeAll(): void {
    for (const served of this.#open) served.zone = undefined;
    this.#open.clear();
    this.#allowance.renew();
  }
}
