import { valueAt } from "../../../clients/networks.ts";
import type { Log } from "../../../observe/log.ts";
import type { Policy } from "../../../pipeline/stages.ts";
import { DeviceDirectory } from "../../../policy/devices/directory.ts";
import { LeaseFile } from "../../../policy/devices/lease-file.ts";
import type { Lease } from "../../../policy/devices/leases.ts";
import {
  type DeviceView,
  groupsByAddress,
  leaseNames,
  NO_DEVICES,
  UNIDENTIFIED,
} from "../../../policy/devices/view.ts";
import type { Clock } from "../../../system/clock.ts";
import { messageOf } from "../../../system/errors.ts";
import { type Address, formatAddress } from "../../../wire/address.ts";
import { solicit } from "./links.ts";
import { Neighbourhood } from "./neighbourhood.ts";

/** The pauses between polls for an unidentified device, 250 ms in all. A wired one answers within the first. */
const TRACE_PAUSES_MS = [2, 8, 20, 40, 80, 100];
/** A poll is followed by a rest nine times as long, so that a flood of new addresses cannot occupy the main thread. */
const REST_RATIO = 9;
/** After one slow poll, as of a large lease file, the next must still come before waiting queries time out. */
const MAX_REST_MS = 200;

type DevicePolicy = Pick<Policy, "config" | "groups">;

/** Follows the neighbour table and the lease files on the main thread, and tells the workers what has changed. */
export class DeviceMonitor {
  directory = new DeviceDirectory();
  view: DeviceView = NO_DEVICES;
  readonly #neighbourhood = new Neighbourhood();
  readonly #tracing = new Map<string, Promise<void>>();
  #policy: DevicePolicy;
  #files: LeaseFile[] = [];
  #leases: Lease[][] = [];
  #faults: string[] = [];
  #isOutdated = false;
  #nextPollAt = 0;

  constructor(
    policy: DevicePolicy,
    private readonly clock: Clock,
    private readonly log: Log,
    private readonly publish: (change: Partial<DeviceView>) => void = () => {},
  ) {
    this.#policy = policy;
    this.configure(policy);
  }

  /** It publishes nothing: the view numbers the groups, so it must reach the workers together with the policy. */
  configure(policy: DevicePolicy): void {
    const known = new Map(this.#files.map((file) => [file.path, file]));
    this.#policy = policy;
    this.#files = (policy.config.devices?.lease_files ?? []).map((path) => known.get(path) ?? new LeaseFile(path));
    [this.directory, this.view, this.#leases, this.#isOutdated] = [new DeviceDirectory(), NO_DEVICES, [], true];
    // Loading the configuration has warned of these.
    for (const file of this.#files) file.refresh(this.clock.wall() / 1000);
    this.#faults = this.#files.flatMap(({ fault }) => fault ?? []);
    this.#poll();
  }

  /** Call it once a second. */
  maintain(): void {
    const began = performance.now();
    if (began < this.#nextPollAt) return;
    const change = this.#poll();
    if (change !== undefined) this.publish(change);
    const ended = performance.now();
    this.#nextPollAt = ended + Math.min(REST_RATIO * (ended - began), MAX_REST_MS);
  }

  /** The name of the group that has the device at an address, which the kernel may first have to find. */
  async trace(client: Address): Promise<string | undefined> {
    const address = formatAddress(client);
    if (!this.#tracing.has(address)) {
      const search = this.#search(client).finally(() => this.#tracing.delete(address));
      this.#tracing.set(address, search);
    }
    await this.#tracing.get(address);
    return this.#policy.groups[this.#groupOf(client) ?? -1]?.name;
  }

  #groupOf(client: Address): number | undefined {
    return this.view.groups && valueAt(this.view.groups, client);
  }

  async #search(client: Address): Promise<void> {
    const isFound = (): boolean => this.#groupOf(client) !== UNIDENTIFIED;
    if (!isFound()) this.maintain();
    if (isFound()) return;
    solicit(client, this.#neighbourhood.links);
    for (const pause of TRACE_PAUSES_MS) {
      await Bun.sleep(Math.max(pause, Math.ceil(this.#nextPollAt - performance.now())));
      this.maintain();
      if (isFound()) return;
    }
    this.#neighbourhood.silent.add(formatAddress(client), true, this.clock.now() / 1000);
    this.#isOutdated = true;
  }

  #poll(): Partial<DeviceView> | undefined {
    const { config, groups } = this.#policy;
    const choosesGroups = groups.some(({ devices }) => devices.length > 0);
    if (config.devices === undefined && !choosesGroups) return undefined;
    this.#readSources();
    const leasesChanged = this.#files.some((file, at) => file.leases !== this.#leases[at]);
    if (!leasesChanged && !this.#isOutdated) return undefined;
    [this.#leases, this.#isOutdated] = [this.#files.map((file) => file.leases), false];

    const leases = this.#leases.flat();
    const { links, present, departed, silent } = this.#neighbourhood;
    this.directory = new DeviceDirectory(leases, present, departed.values);
    const change: Partial<DeviceView> = {};
    if (choosesGroups)
      change.groups = groupsByAddress(groups, this.directory, links.networks, [...links.own, ...silent.values.keys()]);
    const names = leasesChanged ? leaseNames(config, leases) : this.view.names;
    // Most changes to a lease file are renewals.
    if (!Bun.deepEquals(names, this.view.names)) change.names = names;
    this.view = { ...this.view, ...change };
    return change;
  }

  /** Neighbours first: a lease is written before its address is used, so a new neighbour then has its name. */
  #readSources(): void {
    const faults: string[] = [];
    try {
      if (this.#neighbourhood.refresh(this.clock.now() / 1000)) this.#isOutdated = true;
    } catch (error) {
      faults.push(`cannot read the neighbour table, which takes AF_NETLINK: ${messageOf(error)}`);
    }
    for (const file of this.#files) file.refresh(this.clock.wall() / 1000);
    faults.push(...this.#files.flatMap(({ fault }) => fault ?? []));
    for (const fault of faults) if (!this.#faults.includes(fault)) this.log.warn(`devices: ${fault}`);
    this.#faults = faults;
  }
}
