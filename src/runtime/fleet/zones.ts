import type { Log } from "../../observe/log.ts";
import type { Clock } from "../../system/clock.ts";
import type { Rcode } from "../../wire/header.ts";
import { type Name, nameToText } from "../../wire/name.ts";
import type { DynamicZone } from "../../zones/updates/dynamic-zone.ts";
import type { Referee, ZoneKeeper } from "../../zones/updates/keeper.ts";
import type { UpdateRequest } from "../../zones/updates/request.ts";
import type { Register } from "./register.ts";
import { decodeReplica, encodeReplica, joined, type Replica, revised, type Stamp } from "./replica.ts";

/** Dynamic records. A change is made to the join of this instance's copy and that in Redis, and goes to Redis first. */
export class SharedZones {
  readonly #writer = crypto.randomUUID();
  #lastStamp = 0;
  /** The last one that was logged. */
  #damaged: string | undefined;

  constructor(
    private readonly registerFor: (origin: string) => Register,
    private readonly keeper: ZoneKeeper,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {
    for (const [origin, zone] of keeper.dynamic) checkReplica(origin, zone);
  }

  update(request: UpdateRequest): Promise<Rcode> {
    return this.keeper.update(request, this.#settle);
  }

  /** One zone's trouble does not hold up the others. */
  async reconcile(): Promise<void> {
    const outcomes = await Promise.allSettled(
      [...this.keeper.dynamic].map(async ([origin, { overlay }]) => {
        const isUnshared = overlay.replica === undefined && overlay.edits.size > 0;
        if (!isUnshared && (await this.registerFor(origin).holds(overlay.replica))) return;
        await this.keeper.reconcile(origin, this.#settle);
      }),
    );
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  }

  readonly #settle: Referee = async (zone, change) => {
    const { origin } = zone.data;
    const register = this.registerFor(nameToText(origin));
    const ours = this.#replicaOf(zone);
    const { next, text } = await register.change((stored) => {
      const theirs = stored === undefined ? undefined : this.#decode(stored, origin, register);
      const both = ours && theirs ? joined(ours, theirs) : (ours ?? theirs);
      // By way of the text, whose order decides between records that conflict in the same way everywhere.
      const agreed = both && encodeReplica(both);
      const base = agreed === undefined || agreed === zone.overlay.replica ? zone : adopt(zone, agreed);
      const changed = change(base);
      if (changed === base) return { next: base, text: agreed };
      return { next: changed, text: encodeReplica(revised(both, changed.overlay, this.#stamp(both))) };
    });
    return text === undefined || text === next.overlay.replica ? next : adopt(next, text);
  };

  /** Records from before the instance joined a fleet count as a change that it makes now. */
  #replicaOf({ data, overlay }: DynamicZone): Replica | undefined {
    if (overlay.replica !== undefined)
      return { ...decodeReplica(overlay.replica, data.origin), serial: overlay.serial };
    return overlay.edits.size > 0 ? revised(undefined, overlay, this.#stamp(undefined)) : undefined;
  }

  #stamp(after: Replica | undefined): Stamp {
    const latest = (after?.seen.values().toArray() ?? []).reduce((a, b) => Math.max(a, b), this.#lastStamp);
    this.#lastStamp = Math.max(latest + 1, Math.floor(this.clock.wall()));
    return { writer: this.#writer, at: this.#lastStamp };
  }

  /** A damaged copy is as good as a lost one: the instances restore it. */
  #decode(stored: string, origin: Name, { key }: Register): Replica | undefined {
    try {
      return decodeReplica(stored, origin);
    } catch {
      if (stored !== this.#damaged) this.log.warn(`ignoring ${key} in Redis: it is damaged`);
      this.#damaged = stored;
      return undefined;
    }
  }
}

/** A zone that an earlier release stored has no checksum to vouch for its replica. */
function checkReplica(origin: string, { data, overlay }: DynamicZone): void {
  try {
    if (overlay.replica !== undefined) decodeReplica(overlay.replica, data.origin);
  } catch (error) {
    const fix = "restore a backup, or remove it to take the records from Redis";
    throw new Error(`dynamic-records.sqlite is damaged (the fleet's copy of ${origin}); ${fix}`, { cause: error });
  }
}

function adopt(zone: DynamicZone, replica: string): DynamicZone {
  const { edits, serial } = decodeReplica(replica, zone.data.origin);
  return zone.withOverlay({ edits, serial, fingerprint: zone.overlay.fingerprint, replica });
}
