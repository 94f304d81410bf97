/** What the main thread and the workers ask of each other. */
import type { XdpQueue } from "../../listeners/xdp/listener.ts";
import type { Level } from "../../observe/log.ts";
import type { TopCounts } from "../../observe/tops.ts";
import type { DeviceView } from "../../policy/devices/view.ts";
import type { Address } from "../../wire/address.ts";
import type { Rcode } from "../../wire/header.ts";
import type { Name } from "../../wire/name.ts";
import type { ZoneDirectory } from "../../zones/directory.ts";
import type { UpdateRequest } from "../../zones/updates/request.ts";
import type { ZoneChange } from "../../zones/zone-data.ts";
import type { Decisions } from "../main/decisions.ts";
import type { Plan } from "../main/plan/plan.ts";
import type { KeyReply } from "../worker/fetch-keys.ts";
import type { BoundAddress, ListenFault } from "./listen-addresses.ts";
import type { Shared } from "./shared.ts";

/** Everything that a worker needs to serve. A reload replaces it whole. */
export interface WorkerSetup extends Decisions {
  plan: Plan;
  shared: Shared;
  /** The zones with their dynamic records. */
  zones: ZoneDirectory;
  devices?: DeviceView;
}

/** Leaves out what each worker would otherwise copy for every zone. Workers learn of zones from `zones` alone. */
export function forWorker(setup: WorkerSetup): WorkerSetup {
  const { plan } = setup;
  return { ...setup, plan: { ...plan, config: { ...plan.config, zone: [] }, zones: [], files: new Map() } };
}

/** What can change without a reload. */
export interface WorkerChange {
  zone?: ZoneChange;
  decisions?: Decisions;
  devices?: Partial<DeviceView>;
}

/** A worker takes these in the order in which they were made. */
export interface WorkerCalls {
  /** `number` counts from 1. A replacement takes the number of the worker that it replaces. */
  configure(number: number, setup: WorkerSetup): Promise<void>;
  /** Gives what went wrong with the listeners that could not be opened. */
  listen(addresses: BoundAddress[], queues: XdpQueue[]): Promise<ListenFault[]>;
  change(change: WorkerChange): Promise<void>;
  /** Shared memory that lists the listening sockets which Bun has adopted in this thread. */
  adoptedFds(): Int32Array;
  tops(): TopCounts | undefined;
  fetchKeys(zone: Name, avoid: string[]): Promise<KeyReply | undefined>;
  /** Takes no more queries, and resolves once those in flight are answered. */
  drain(): Promise<void>;
}

export interface MainCalls {
  log(level: Level, message: string): void;
  update(request: UpdateRequest): Promise<Rcode>;
  /** The group that names the device at an address which the worker does not know. */
  traceDevice(client: Address): Promise<string | undefined>;
  /** Fresh cache entries, for the other instances. */
  share(entries: Int32Array[]): void;
}
