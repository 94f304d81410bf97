import type { Clock } from "../../system/clock.ts";
import type { Rcode } from "../../wire/header.ts";
import { nameToText } from "../../wire/name.ts";
import type { DynamicZone } from "../../zones/updates/dynamic-zone.ts";
import type { UpdateRequest } from "../../zones/updates/request.ts";
import type { Coordinator, ZoneUpdater } from "../../zones/updates/updater.ts";
import type { Replica, Version } from "./replica.ts";
import { savedReplica, SharedZone, type ZoneStorage } from "./zone.ts";

export interface ZonesParts {
  storageFor: (origin: string) => ZoneStorage;
  /** Whether any instance that knows only format 1 is connected. */
  hasOldInstances: () => Promise<boolean>;
  updater: ZoneUpdater;
  clock: Clock;
}

/** The dynamic records of all zones. */
export class SharedZones {
  readonly #writer = crypto.randomUUID();
  readonly #zones = new Map<string, SharedZone>();
  #lastVersion = 0;

  constructor(private readonly parts: ZonesParts) {
    // This throws for a damaged replica, which is better found at the start than by every update.
    for (const zone of parts.updater.dynamic.values()) savedReplica(zone);
  }

  update(request: UpdateRequest): Promise<Rcode> {
    return this.parts.updater.update(request, this.#settle);
  }

  /** A failure in one zone does not stop the others. */
  async reconcile(): Promise<void> {
    const { updater, hasOldInstances } = this.parts;
    for (const origin of this.#zones.keys()) if (!updater.dynamic.has(origin)) this.#zones.delete(origin);
    if (updater.dynamic.size === 0) return;
    // It is awaited late, so that a failure here stops only the export to old instances.
    const isMixed = hasOldInstances();
    const outcomes = await Promise.allSettled([
      ...Array.from(updater.dynamic, async ([origin, zone]) => {
        if (!(await this.#zones.get(origin)?.isCurrent(zone))) await updater.reconcile(origin, this.#settle);
        await this.#zones.get(origin)?.format1.exportChanges(await isMixed);
      }),
      isMixed,
    ]);
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  }

  readonly #settle: Coordinator = (zone, change) => this.#sharing(zone).settle(zone, change);

  #sharing(zone: DynamicZone): SharedZone {
    const origin = nameToText(zone.data.origin);
    const known = this.#zones.get(origin);
    if (known?.continues(zone)) return known;
    const shared = new SharedZone(zone, this.parts.storageFor(origin), (after) => this.#nextVersion(after));
    this.#zones.set(origin, shared);
    return shared;
  }

  #nextVersion({ seen }: Replica): Version {
    const latest = seen.values().reduce((a, b) => Math.max(a, b), this.#lastVersion);
    this.#lastVersion = Math.max(latest + 1, Math.floor(this.parts.clock.wall()));
    return { writer: this.#writer, at: this.#lastVersion };
  }
}
