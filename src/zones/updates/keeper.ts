import { join } from "node:path";
import type { Log } from "../../observe/log.ts";
import { messageOf } from "../../system/errors.ts";
import { Rcode } from "../../wire/header.ts";
import { nameToText } from "../../wire/name.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import type { ZoneData } from "../zone-data.ts";
import { isWithin } from "./apply.ts";
import { OverlayDatabase } from "./database.ts";
import { DynamicZone } from "./dynamic-zone.ts";
import type { Overlay } from "./overlay.ts";
import { describe } from "./records.ts";
import { Rejection, type UpdateRequest } from "./request.ts";

const DATABASE_FILE = "dynamic-records.sqlite";
const MAX_WAITING_UPDATES = 256;

/**
 * Makes a change count. It may first bring the zone up to date with other instances, and may try the change more
 * than once. Gives the zone as it then stands, or the same zone if nothing is new.
 */
export type Referee = (zone: DynamicZone, change: (zone: DynamicZone) => DynamicZone) => Promise<DynamicZone>;

const ALONE: Referee = (zone, change) => Promise.try(change, zone);

/** Holds the zones for the main thread, and is the only writer of their dynamic records. */
export class ZoneKeeper {
  /** Maps here are by origin, as text. */
  #configured = new Map<string, ZoneData>();
  #dynamic = new Map<string, DynamicZone>();
  /** Stands in for the database if there is no `state_dir`. */
  readonly #inMemory = new Map<string, Overlay>();
  #database: OverlayDatabase | undefined;
  #lastTurn: Promise<unknown> = Promise.resolve();
  #waiting = 0;
  #closed = false;

  constructor(
    private readonly stateDirectory: string | undefined,
    private readonly publish: (zone: ZoneData) => Promise<void>,
    private readonly log: Log,
  ) {}

  /** Takes the configured zones, and publishes nothing. If it throws, nothing has changed. */
  configure(zones: ZoneData[]): Promise<void> {
    return this.#inTurn(() => this.#configure(zones));
  }

  /** The zones with their dynamic records. */
  current(): ZoneData[] {
    return [...this.#configured].map(([origin, zone]) => this.#dynamic.get(origin)?.data ?? zone);
  }

  /** The zones that take updates. */
  get dynamic(): ReadonlyMap<string, DynamicZone> {
    return this.#dynamic;
  }

  /** Takes in what other instances have changed. */
  reconcile(origin: string, referee: Referee): Promise<void> {
    return this.#inTurn(async () => {
      const zone = this.#dynamic.get(origin);
      if (zone === undefined) return;
      const next = await referee(zone, (same) => same);
      if (next !== zone) await this.#commit(origin, next);
    });
  }

  /** Gives NOERROR only once the change is stored and published. */
  async update(request: UpdateRequest, referee: Referee = ALONE): Promise<Rcode> {
    this.#waiting++;
    try {
      if (this.#waiting > MAX_WAITING_UPDATES) throw new Error("too many updates are waiting");
      await this.#inTurn(() => this.#update(request, referee));
      return Rcode.NoError;
    } catch (error) {
      const rcode = error instanceof Rejection ? error.rcode : Rcode.ServFail;
      const line = `${headline(request)}: ${Rcode[rcode].toUpperCase()}: ${messageOf(error)}`;
      if (error instanceof Rejection) this.log.notice(line);
      else this.log.error(line);
      return rcode;
    } finally {
      this.#waiting--;
    }
  }

  close(): void {
    this.#closed = true;
    this.#database?.close();
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const turn = this.#lastTurn.then(() => {
      if (this.#closed) throw new Error("the resolver is stopping");
      return work();
    });
    this.#lastTurn = turn.catch(() => {});
    return turn;
  }

  async #configure(zones: ZoneData[]): Promise<void> {
    const configured = new Map(zones.map((zone) => [nameToText(zone.origin), zone]));
    const updatable = [...configured].filter(([, zone]) => zone.updateKeys.length > 0);
    if (updatable.length > 0 && this.stateDirectory !== undefined) {
      this.#database ??= await OverlayDatabase.open(join(this.stateDirectory, DATABASE_FILE));
    }
    const dynamic = new Map<string, DynamicZone>();
    const overlays = new Map<string, Overlay>();
    const lost: string[] = [];
    for (const [origin, data] of updatable) {
      const stored = this.#database ? this.#database.load(origin) : this.#inMemory.get(origin);
      const { zone, displaced } = DynamicZone.of(data, stored);
      dynamic.set(origin, zone);
      lost.push(...displaced.map(describe));
      // An unedited zone writes nothing, so that a full disk does not stop a start or a reload.
      const { fingerprint, serial } = zone.overlay;
      if (stored && (stored.fingerprint !== fingerprint || stored.serial !== serial))
        overlays.set(origin, zone.overlay);
    }
    this.#save(overlays);

    for (const record of lost)
      this.log.warn(`dropped the dynamic record ${record}: it conflicts with the configured zone`);
    if (this.stateDirectory === undefined && dynamic.size > 0 && this.#dynamic.size === 0) {
      this.log.warn("dynamic updates live in memory, and a restart loses them; set state_dir to keep them");
    }
    this.#configured = configured;
    this.#dynamic = dynamic;
  }

  async #update(request: UpdateRequest, referee: Referee): Promise<void> {
    const origin = nameToText(request.zone.name);
    const zone = this.#zoneFor(origin, request);
    const next = await referee(zone, (latest) => latest.updated(request));
    if (next === zone) return;
    await this.#commit(origin, next);
    this.log.notice(`${headline(request)}: applied; the serial is ${next.overlay.serial}`);
  }

  #commit(origin: string, zone: DynamicZone): Promise<void> {
    this.#save(new Map([[origin, zone.overlay]]));
    this.#dynamic.set(origin, zone);
    return this.publish(zone.data);
  }

  /** RFC 2136 §3.1. */
  #zoneFor(origin: string, { zone: named, changes, grant, outsider }: UpdateRequest): DynamicZone {
    if (named.type !== RecordType.SOA) throw new Rejection(Rcode.FormErr, "the zone section's type is not SOA");
    if (named.class !== RecordClass.IN || !this.#configured.has(origin)) {
      throw new Rejection(Rcode.NotAuth, `no [[zone]] is named ${origin}`);
    }
    const zone = this.#dynamic.get(origin);
    if (!zone?.data.updateKeys.includes(grant.id)) throw new Rejection(Rcode.Refused, "the key is not in update_keys");
    if (outsider && !zone.data.public) {
      throw new Rejection(Rcode.Refused, "the client is not in allowed_clients, and the zone is not public");
    }
    // A record under a nested zone would be acknowledged, and never served.
    for (const [inner, { origin: name }] of this.#configured) {
      if (inner === origin || !isWithin(name, named.name)) continue;
      const hidden = changes.find((change) => change.class === RecordClass.IN && isWithin(change.name, name));
      if (hidden) throw new Rejection(Rcode.NotZone, `${nameToText(hidden.name)} belongs to the zone ${inner}`);
    }
    return zone;
  }

  #save(overlays: Map<string, Overlay>): void {
    if (this.#database) this.#database.save(overlays);
    else for (const [origin, overlay] of overlays) this.#inMemory.set(origin, overlay);
  }
}

function headline({ zone, client, grant }: UpdateRequest): string {
  return `update of zone ${nameToText(zone.name)} from ${client} with key ${grant.id}`;
}
