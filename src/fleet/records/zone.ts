import { nameToText } from "../../wire/name.ts";
import type { DynamicZone } from "../../zones/updates/dynamic-zone.ts";
import { type Edit, sameEdit } from "../../zones/updates/overlay.ts";
import { isLater, nextSerial } from "../../zones/updates/records.ts";
import type { ZoneData } from "../../zones/zone-data.ts";
import { CONFLICT, retryOnConflict } from "../retry.ts";
import type { RedisValue } from "../value.ts";
import { Format1Sync } from "./format-1-sync.ts";
import { decodeFormat1 } from "./format-1.ts";
import { checksumOf, decodeFormat2, encodeDelta } from "./format-2.ts";
import {
  applyDelta,
  type Delta,
  deltaOf,
  emptyReplica,
  idleWriters,
  oldestFirst,
  type Replica,
  type Version,
} from "./replica.ts";
import { SharedReplica } from "./shared-replica.ts";
import type { StoredZone } from "./stored-zone.ts";

export interface ZoneStorage {
  stored: StoredZone;
  format1: RedisValue;
}

/** One zone. A change is made to the zone as Redis has it, and goes to Redis first. */
export class SharedZone {
  readonly format1: Format1Sync;
  readonly #shared: SharedReplica;
  /** The checksum of the replica in the database, which lacks the unsaved changes. */
  #saved: string | undefined;
  /** The checksum that the updater was last given to save. */
  #offered: string | undefined;
  /** Where the zone file may have overruled the replica. The next update brings the replica into line. */
  #overruled = new Set<string>();
  #configured: ZoneData | undefined;

  /** `zone` must be as it was read from the database. */
  constructor(
    zone: DynamicZone,
    private readonly keys: ZoneStorage,
    private readonly nextVersion: (after: Replica) => Version,
  ) {
    const { data, overlay } = zone;
    const replica = savedReplica(zone);
    // Records from before the instance joined a fleet count as a change that it makes now.
    if (overlay.replica === undefined && overlay.edits.size > 0)
      applyDelta(replica, deltaOf(overlay.edits, overlay.serial, nextVersion(replica)));
    this.#shared = new SharedReplica(replica, keys.stored, data.origin);
    this.format1 = new Format1Sync(keys.format1, this.#shared, data.origin);
    this.#saved = checksumIn(zone);
    if (this.#saved === undefined && replica.serial !== undefined) this.#shared.markAllUnsaved();
  }

  /** Whether the updater's zone is one that this has made or started from. */
  continues(zone: DynamicZone): boolean {
    const checksum = checksumIn(zone);
    if (this.#offered !== undefined && checksum === this.#offered) {
      this.#saved = checksum;
      this.#shared.unsaved = undefined;
    }
    this.#offered = undefined;
    return checksum === this.#saved;
  }

  /** Whether `settle` would find nothing to do. It is cheap, and need not wait for the updater's turn. */
  async isCurrent(zone: DynamicZone): Promise<boolean> {
    const { replica, unsaved, checksum } = this.#shared;
    const isSaved = checksumIn(zone) === undefined ? unsaved === undefined : checksumIn(zone) === `${checksum}`;
    if (!isSaved || (replica.serial ?? zone.overlay.serial) !== zone.overlay.serial) return false;
    return (await Promise.all([this.#shared.isCurrent(), this.format1.isImported()])).every(Boolean);
  }

  /** A `Coordinator`. */
  async settle(zone: DynamicZone, change: (zone: DynamicZone) => DynamicZone): Promise<DynamicZone> {
    const shared = this.#shared;
    const next = await retryOnConflict(this.keys.stored.key, async () => {
      await shared.catchUp();
      await this.format1.importChanges();
      const base = this.#withUnsaved(zone);
      const changed = change(base);
      const delta = changed === base ? this.#newSerial(base) : this.#deltaOf(base, changed);
      if (delta !== undefined && !(await shared.propose(delta))) return CONFLICT;
      if (changed !== base) this.#overruled.clear();
      return changed;
    });
    if (shared.unsaved === undefined) return next;
    this.#offered = `${shared.checksum}`;
    return next.withReplica({ checksum: this.#offered, fields: encodeDelta(shared.unsaved) });
  }

  #withUnsaved(zone: DynamicZone): DynamicZone {
    const { replica, unsaved } = this.#shared;
    const { fingerprint, serial: served } = zone.overlay;
    const { serial: shared = served } = replica;
    let next = zone;
    if (unsaved !== undefined) {
      const serial = isLater(shared, served) ? shared : served;
      next = unsaved.isJoin
        ? zone.withOverlay({ edits: oldestFirst(replica.edits), serial, fingerprint })
        : zone.withEdits(unsaved.edits, serial);
      // One serial must never stand for two different sets of records.
      if (serial === served && next.editsSince(zone).size > 0) next = next.withEdits(new Map(), nextSerial(served));
    }
    const mayAllDiffer = unsaved?.isJoin === true || this.#configured !== zone.data;
    const mayDiffer = mayAllDiffer
      ? [...replica.edits.keys(), ...next.overlay.edits.keys()]
      : (unsaved?.edits.keys() ?? []);
    for (const identity of mayDiffer) if (this.#differs(next, identity)) this.#overruled.add(identity);
    this.#configured = zone.data;
    return next;
  }

  #differs(zone: DynamicZone, identity: string): boolean {
    const [served, shared] = [zone.editOf(identity), this.#shared.replica.edits.get(identity)];
    return served === undefined ? shared !== undefined : !sameEdit(served, shared);
  }

  /** An edit to the zone file advances the serial too. */
  #newSerial({ overlay: { serial } }: DynamicZone): Delta | undefined {
    return (this.#shared.replica.serial ?? serial) === serial ? undefined : { ...emptyReplica(), serial };
  }

  #deltaOf(base: DynamicZone, changed: DynamicZone): Delta {
    const { replica } = this.#shared;
    const edits = new Map<string, Edit | undefined>(changed.editsSince(base));
    for (const identity of this.#overruled)
      if (this.#differs(changed, identity)) edits.set(identity, changed.editOf(identity));
    const version = this.nextVersion(replica);
    const delta = deltaOf(edits, changed.overlay.serial, version);
    if (!replica.seen.has(version.writer)) for (const idle of idleWriters(replica)) delta.seen.set(idle, undefined);
    return delta;
  }
}

function checksumIn({ overlay: { replica } }: DynamicZone): string | undefined {
  return typeof replica === "object" ? replica.checksum : undefined;
}

/** The replica of a zone that has just been read from the database. */
export function savedReplica({ data: { origin }, overlay: { replica: saved } }: DynamicZone): Replica {
  try {
    if (saved === undefined) return emptyReplica();
    if (typeof saved === "string") return decodeFormat1(saved, origin);
    const replica = decodeFormat2(saved.fields, origin);
    if (`${checksumOf(replica)}` !== saved.checksum) throw new Error("it does not match its checksum");
    return replica;
  } catch (error) {
    const what = `the fleet's copy of ${nameToText(origin)}`;
    const fix = "restore a backup, or remove it to take the records from Redis";
    throw new Error(`dynamic-records.sqlite is damaged (${what}); ${fix}`, { cause: error });
  }
}
