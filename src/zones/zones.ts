import type { Labels } from "../wire/labels.ts";
import { NameMap } from "../wire/name-map.ts";
import type { ZoneData } from "./zone-data.ts";
import { Zone } from "./zone.ts";

/** The zones that one worker serves. */
export class Zones {
  readonly #byOrigin = new NameMap<Zone>();

  constructor(data: ZoneData[]) {
    for (const zone of data) this.set(zone);
  }

  get isEmpty(): boolean {
    return this.#byOrigin.isEmpty;
  }

  /** Replaces the zone that has this origin, and with it every answer encoded from the old one. */
  set(zone: ZoneData): void {
    this.#byOrigin.set(zone.origin, new Zone(zone));
  }

  /** The zone with the longest origin at or above a name. */
  closest(labels: Labels): Zone | undefined {
    return this.#byOrigin.closest(labels);
  }

  /** The nearest zone strictly above a name. */
  above(labels: Labels): Zone | undefined {
    return this.#byOrigin.closest(labels, 1);
  }
}
