import type { Log } from "../../observe/log.ts";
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
  log: Log;
}

/** The dynamic records of all zones. */
export class SharedZones {
  readonly #writer = crypto.randomUUID();
  readonly #zones = new Map<string, SharedZone>();
  #lastVersion = 0;

  constructor(private readonly parts: ZonesParts) {
    // Damage stops the start, rather than every update.
    for (const zone of parts.updater.dynamic.values()) savedReplica(zone);
  }

  update(request: UpdateRequest): Promise<Rcode> {
    return this.parts.updater.update(request, this.#settle);
  }

  /** One zone's trouble does not hold up the others. */
  async reconcile(): Promise<void> {
    const { updater, hasOldInstances } = this.parts;
    for (const origin of this.#zones.keys()) if (!updater.dynamic.has(origin)) this.#zones.delete(origin);
    if (updater.dynamic.size === 0) return;
    // Not knowing holds up only the old instances.
    const isMixed = hasOldInstances();
    const outcomes = await Promise.allSettled([
      ...Array.from(updater.dynamic, async ([origin, zone]) => {
        if (!(await this.#zones.get(origin)?.isCurrent(zone))) await updater.reconcile(origin, this.#settle);
        await this.#zones.get(origin)?.format1.passOn(await isMixed);
      }),
      isMixed,
    ]);
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  }

  readonly #settle: Coordinator = (zone, change) => this.#sharing(zone).settle(zone, change);

  #sharing(zone: DynamicZone): SharedZone {
    const { storageFor, log } = this.parts;
    const origin = nameToText(zone.data.origin);
    const known = this.#zones.get(origin);
    if (known?.continues(zone)) return known;
    const shared = new SharedZone(zone, storageFor(origin), (after) => this.#nextVersion(after), log);
    this.#zones.set(origin, shared);
    return shared;
  }

  #nextVersion({ seen }: Replica): Version {
    const latest = seen.values().reduce((a, b) => Math.max(a, b), this.#lastVersion);
    this.#lastVersion = Math.max(latest + 1, Math.floor(this.parts.clock.wall()));
    return { writer: this.#writer, at: this.#lastVersion };
  }
}
