import type { Log } from "../../observe/log.ts";
import { messageOf } from "../../system/errors.ts";
import { SerialQueue } from "../../system/serial-queue.ts";
import { isWithin } from "../../wire/ancestry.ts";
import { Rcode } from "../../wire/header.ts";
import { nameToText } from "../../wire/name.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import type { ZoneChange, ZoneData } from "../zone-data.ts";
import { OverlayDatabase, type Predecessor } from "./database.ts";
import { DynamicZone } from "./dynamic-zone.ts";
import type { Overlay } from "./overlay.ts";
import { describe } from "./records.ts";
import { Rejection, type UpdateRequest } from "./request.ts";

const MAX_WAITING_UPDATES = 256;
/** For a reader of the database, or for the predecessor. It counts from when the work was asked for. */
const MAX_WAIT_MS = 5000;

/**
 * Applies a change. It may first bring the zone up to date with other instances, and may try the change more
 * than once. Gives the zone as it then stands, or the same zone if nothing is new.
 */
export type Coordinator = (zone: DynamicZone, change: (zone: DynamicZone) => DynamicZone) => Promise<DynamicZone>;

const ALONE: Coordinator = (zone, change) => Promise.try(change, zone);

/**
 * Holds the zones for the main thread, and is the only writer of their dynamic records. A successor writes nothing
 * until its predecessor has exited, and then reads the database again, so two processes never write from two views.
 */
export class ZoneUpdater {
  /** Maps here are by origin, as text. */
  #configured = new Map<string, ZoneData>();
  #dynamic = new Map<string, DynamicZone>();
  #current: ZoneData[] | undefined;
  #database: OverlayDatabase | undefined;
  readonly #queue = new SerialQueue();
  #waiting = 0;
  #closed = false;
  #handingOver = false;

  constructor(
    private readonly stateDirectory: string | undefined,
    private readonly publish: (change: ZoneChange) => Promise<void>,
    private readonly log: Log,
    /** Until this has taken over from it. */
    private predecessor?: Predecessor,
  ) {
    void predecessor?.exited
      .then(() => this.#inTurn((deadline) => this.#takeOver(deadline)))
      .catch((error: unknown) => log.error(messageOf(error)));
  }

  /** Takes the configured zones, and publishes nothing. If it throws, nothing has changed. */
  configure(zones: ZoneData[]): Promise<void> {
    return this.#inTurn((deadline) => this.#configure(zones, deadline, this.predecessor === undefined));
  }

  /** The zones with their dynamic records. */
  current(): ZoneData[] {
    this.#current ??= Array.from(this.#configured, ([origin, zone]) => this.#dynamic.get(origin)?.served ?? zone);
    return this.#current;
  }

  /** The zones that take updates. */
  get dynamic(): ReadonlyMap<string, DynamicZone> {
    return this.#dynamic;
  }

  /** Takes in what other instances have changed. */
  reconcile(origin: string, coordinate: Coordinator): Promise<void> {
    return this.#inTurn(async (deadline) => {
      await this.#takeOver(deadline);
      const zone = this.#dynamic.get(origin);
      if (zone === undefined) return;
      const next = await coordinate(zone, (same) => same);
      if (next !== zone) await this.#commit(origin, zone, next, deadline);
    });
  }

  /** Gives NOERROR only once the change is stored and published. */
  async update(request: UpdateRequest, coordinate: Coordinator = ALONE): Promise<Rcode> {
    this.#waiting++;
    try {
      if (this.#waiting > MAX_WAITING_UPDATES) throw new Error("too many updates are waiting");
      if (this.#handingOver) throw new Error("a new process is taking over");
      await this.#inTurn((deadline) => this.#update(request, coordinate, deadline));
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

  /** Finishes the updates that wait. It then turns others away until `succeed` settles: a successor would miss them. */
  async handOver(succeed: (image: Uint8Array | undefined) => Promise<void>): Promise<void> {
    this.#handingOver = true;
    try {
      await this.#inTurn((deadline) => this.#takeOver(deadline));
      await succeed(this.#database?.image);
    } finally {
      this.#handingOver = false;
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#queue.settled;
    this.#database?.close();
  }

  #inTurn(work: (deadline: number) => Promise<void>): Promise<void> {
    const deadline = performance.now() + MAX_WAIT_MS;
    return this.#queue.run(() => {
      if (this.#closed) throw new Error("the resolver is stopping");
      return work(deadline);
    });
  }

  async #takeOver(deadline: number): Promise<void> {
    if (this.predecessor === undefined) return;
    const { pid, exited } = this.predecessor;
    const late = Bun.sleep(Math.max(0, deadline - performance.now())).then(() => true);
    if (await Promise.race([exited, late])) throw new Error(`the old process, ${pid}, has not exited yet`);
    this.#database?.claim();
    const served = this.#dynamic;
    await this.#configure([...this.#configured.values()], deadline, true);
    for (const [origin, zone] of this.#dynamic) await this.#publish(served.get(origin) ?? zone, zone);
    this.predecessor = undefined;
  }

  async #configure(zones: ZoneData[], deadline: number, mayWrite: boolean): Promise<void> {
    const configured = new Map(zones.map((zone) => [nameToText(zone.origin), zone]));
    const updatable = [...configured].filter(([, zone]) => zone.updateKeys.length > 0);
    if (updatable.length > 0 || this.predecessor?.image !== undefined)
      this.#database ??= await OverlayDatabase.open(this.stateDirectory, this.predecessor);
    const kept = updatable.length > 0 ? await this.#database?.load(deadline) : undefined;
    const dynamic = new Map<string, DynamicZone>();
    const overlays = new Map<string, Overlay>();
    const lost: string[] = [];
    for (const [origin, data] of updatable) {
      const stored = kept?.get(origin);
      const { zone, displaced } = DynamicZone.of(data, stored);
      dynamic.set(origin, zone);
      lost.push(...displaced.map(describe));
      // An unedited zone writes nothing, so that a full disk does not stop a start or a reload.
      const { fingerprint, serial } = zone.overlay;
      if (stored && (stored.fingerprint !== fingerprint || stored.serial !== serial))
        overlays.set(origin, zone.overlay);
    }
    if (mayWrite) {
      await this.#database?.save(overlays, deadline);
      for (const record of lost)
        this.log.warn(`dropped the dynamic record ${record}: it conflicts with the configured zone`);
    }
    if (this.stateDirectory === undefined && dynamic.size > 0 && this.#dynamic.size === 0) {
      this.log.warn("dynamic updates live in memory, and a restart loses them; set state_dir to keep them");
    }
    this.#configured = configured;
    this.#dynamic = dynamic;
    this.#current = undefined;
  }

  async #update(request: UpdateRequest, coordinate: Coordinator, deadline: number): Promise<void> {
    await this.#takeOver(deadline);
    const origin = nameToText(request.zone.name);
    const zone = this.#zoneFor(origin, request);
    const next = await coordinate(zone, (latest) => latest.updated(request));
    if (next === zone) return;
    await this.#commit(origin, zone, next, deadline);
    this.log.notice(`${headline(request)}: applied; the serial is ${next.overlay.serial}`);
  }

  async #commit(origin: string, before: DynamicZone, zone: DynamicZone, deadline: number): Promise<void> {
    await this.#database?.amend(origin, zone.overlay, zone.editsSince(before), deadline);
    this.#dynamic.set(origin, zone);
    this.#current = undefined;
    await this.#publish(before, zone);
  }

  #publish(before: DynamicZone, zone: DynamicZone): Promise<void> {
    return this.publish({ origin: zone.data.origin, changes: zone.namesSince(before) });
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
}

function headline({ zone, client, grant }: UpdateRequest): string {
  return `update of zone ${nameToText(zone.name)} from ${client} with key ${grant.id}`;
}
