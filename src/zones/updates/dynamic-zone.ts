import { Rcode } from "../../wire/header.ts";
import { Labels } from "../../wire/labels.ts";
import type { ResourceRecord } from "../../wire/message.ts";
import { type Name, sameName } from "../../wire/name.ts";
import { NONE } from "../table/layout.ts";
import { RecordTable } from "../table/table.ts";
import type { ChangedName, ZoneData } from "../zone-data.ts";
import { applyUpdate } from "./apply.ts";
import {
  type Edit,
  type EditChanges,
  type Edits,
  editsBetween,
  merge,
  type Overlay,
  type SavedReplica,
  sameEdit,
} from "./overlay.ts";
import { byIdentity, nextSerial, Records } from "./records.ts";
import { Rejection, type UpdateRequest } from "./request.ts";
import { VersionedMap } from "./versioned-map.ts";

const MAX_ADDED_RECORDS = 10_000;
const MAX_ADDED_BYTES = 4 << 20;

/** A name that has edits, or the origin, whose SOA has the serial. */
interface Owner {
  name: Name;
  records: ResourceRecord[];
  edits: Edits;
}

type Owners = VersionedMap<Owner>;

interface State {
  owners: Owners;
  added: { records: number; bytes: number };
  serial: number;
  replica?: SavedReplica;
}

const UNEDITED: State = { owners: new VersionedMap(), added: { records: 0, bytes: 0 }, serial: 0 };
const labels = new Labels();

/**
 * One state of a zone that takes updates. An update gives a new one, so a failure at any step changes nothing. It
 * costs only as much as the names that it touches.
 */
export class DynamicZone {
  readonly overlay: Overlay;
  #served: ZoneData | undefined;

  static of(data: ZoneData, overlay: Overlay | undefined): { zone: DynamicZone; displaced: ResourceRecord[] } {
    return new DynamicZone(data, new RecordTable(data.tables, data.tableAt), UNEDITED).#under(overlay);
  }

  private constructor(
    /** As configured. */
    readonly data: ZoneData,
    private readonly table: RecordTable,
    private readonly state: State,
  ) {
    this.overlay = overlayOf(state, data.fingerprint ?? "");
  }

  /** With its dynamic records. */
  get served(): ZoneData {
    const changes = (): ChangedName[] =>
      Array.from(this.state.owners.values(), ({ name, records }) => ({ name, records }));
    return (this.#served ??= { ...this.data, changes: changes() });
  }

  /** The same configured zone under other edits. */
  withOverlay(overlay: Overlay): DynamicZone {
    return this.#under(overlay).zone;
  }

  /** Takes in changes that were made elsewhere. It costs only as much as the names that they touch. */
  withEdits(changes: EditChanges, serial: number): DynamicZone {
    const { fingerprint } = this.overlay;
    const records = new Records(this.data.origin, (name) => this.#configured(name));
    const edits = new Map<string, Edit>();
    for (const key of new Set([keyOf(this.data.origin), ...changes.keys().map(keyIn)])) {
      const owner = this.state.owners.get(key);
      if (owner === undefined) continue;
      // Fetched, so that it is made anew even if it has no edit left.
      records.typesAt(owner.name);
      for (const [identity, edit] of owner.edits) if (!changes.has(identity)) edits.set(identity, edit);
    }
    for (const [identity, edit] of changes) if (edit !== undefined) edits.set(identity, edit);
    merge(records, fingerprint, { edits, serial, fingerprint });
    return this.#next(this.state, records);
  }

  withReplica(replica: SavedReplica): DynamicZone {
    return new DynamicZone(this.data, this.table, { ...this.state, replica });
  }

  editOf(identity: string): Edit | undefined {
    return this.state.owners.get(keyIn(identity))?.edits.get(identity);
  }

  /** Gives this same zone if the update changes nothing. Throws a `Rejection`. */
  updated(request: UpdateRequest): DynamicZone {
    const { owners, serial } = this.state;
    const records = new Records(this.data.origin, (name) => owners.get(keyOf(name))?.records ?? this.#configured(name));
    applyUpdate(records, request);
    // RFC 2136 §3.6: the serial advances, unless the update has seen to that itself.
    const setsSerial = records.serial !== serial;
    if (!setsSerial) records.serial = nextSerial(serial);
    const next = this.#next(this.state, records);
    checkSize(next.state);
    return setsSerial || next.editsSince(this).size > 0 ? next : this;
  }

  /** What the workers must be told, if they serve an earlier state of this zone. */
  namesSince(earlier: DynamicZone): ChangedName[] {
    return [...this.state.owners.since(earlier.state.owners)].flatMap(([before, now]) => {
      const name = (now ?? before)?.name;
      return name === undefined ? [] : { name, records: now?.records };
    });
  }

  editsSince(earlier: DynamicZone): EditChanges {
    const changes = new Map<string, Edit | undefined>();
    for (const [before, now] of this.state.owners.since(earlier.state.owners)) {
      for (const identity of before?.edits.keys() ?? [])
        if (!now?.edits.has(identity)) changes.set(identity, undefined);
      for (const [identity, edit] of now?.edits ?? []) {
        if (!sameEdit(edit, before?.edits.get(identity))) changes.set(identity, edit);
      }
    }
    return changes;
  }

  #under(overlay: Overlay | undefined): { zone: DynamicZone; displaced: ResourceRecord[] } {
    const records = new Records(this.data.origin, (name) => this.#configured(name));
    const displaced = overlay ? merge(records, this.overlay.fingerprint, overlay) : [];
    return { zone: this.#next(UNEDITED, records, overlay?.replica), displaced };
  }

  /** `base`, with the names that `records` has fetched. One that is as this state has it stays the same object. */
  #next(base: State, records: Records, replica?: SavedReplica): DynamicZone {
    const { serial } = records;
    const owners = base.owners.with(
      records.fetched().map(([name, served]): [string, Owner | undefined] => {
        const key = keyOf(name);
        const edits = editsBetween(byIdentity(this.#configured(name)), served);
        if (edits.size === 0 && !sameName(name, this.data.origin)) return [key, undefined];
        const [known, owner] = [this.state.owners.get(key), { name, records: [...served.values()], edits }];
        return [key, Bun.deepEquals(known?.records, owner.records) ? known : owner];
      }),
    );
    const added = { ...base.added };
    for (const [before, now] of owners.since(base.owners)) {
      tally(added, before, -1);
      tally(added, now, 1);
    }
    return new DynamicZone(this.data, this.table, { owners, added, serial, replica });
  }

  #configured(name: Name): ResourceRecord[] {
    const found = this.table.find(labels.read(name));
    return found === NONE ? [] : this.table.recordsAt(found);
  }
}

function keyOf(name: Name): string {
  return name.toBase64();
}

/** A record's identity starts with its owner's key. */
function keyIn(identity: string): string {
  return identity.slice(0, identity.indexOf(" "));
}

/** Its edits are gathered only if they are asked for. */
function overlayOf({ owners, serial, replica }: State, fingerprint: string): Overlay {
  let edits: Edits | undefined;
  return {
    get edits() {
      return (edits ??= new Map(owners.values().flatMap((owner) => owner.edits)));
    },
    serial,
    fingerprint,
    replica,
  };
}

function tally(added: State["added"], owner: Owner | undefined, sign: 1 | -1): void {
  for (const { kind, record } of owner?.edits.values() ?? []) {
    if (kind !== "added") continue;
    added.records += sign;
    added.bytes += sign * (record.name.length + record.data.length);
  }
}

function checkSize({ added }: State): void {
  if (added.records <= MAX_ADDED_RECORDS && added.bytes <= MAX_ADDED_BYTES) return;
  throw new Rejection(
    Rcode.Refused,
    `a zone holds at most ${MAX_ADDED_RECORDS} dynamic records, of ${MAX_ADDED_BYTES >> 20} MiB in all`,
  );
}
