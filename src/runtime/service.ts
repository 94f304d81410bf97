import { flushDomains } from "../cache/flush.ts";
import { CacheStore } from "../cache/store.ts";
import { limitConnections } from "../listeners/https/census.ts";
import { Counters } from "../observe/counters.ts";
import type { Log } from "../observe/log.ts";
import type { Clock } from "../system/clock.ts";
import { messageOf } from "../system/errors.ts";
import { descriptorLimit } from "../system/libc.ts";
import { defaultNames } from "../upstreams/routes.ts";
import { ZoneKeeper } from "../zones/updates/keeper.ts";
import { bindsAsRoot, doorsOf, nameOf } from "./doors.ts";
import type { MainCalls, WorkerSetup } from "./messages.ts";
import type { Plan } from "./plan.ts";
import { Ports } from "./ports.ts";
import { becomeUser } from "./privileges.ts";
import { Reloader, type ReloadOutcome } from "./reload.ts";
import { allocateShared, healthFor, type Shared } from "./shared.ts";
import { CacheFile, makeStateDirectory } from "./state.ts";
import { Supervisor } from "./supervisor.ts";

/** Of the descriptors that the process may open. */
const HTTPS_SHARE = 0.25;
const MAINTENANCE_MS = 1000;
/** The main thread's number where it holds a lock. No worker has it. */
const MAIN_THREAD = 255;

/** The running resolver, as the main thread holds it. This thread supervises, and answers no query. */
export class Service {
  readonly workers: Supervisor[] = [];
  readonly counters: Counters;
  readonly #ports: Ports;
  readonly #store: CacheStore;
  readonly #cacheFile: CacheFile | undefined;
  readonly #zones: ZoneKeeper;
  readonly #reloader: Reloader;
  #plan: Plan;
  #shared: Shared;
  #maintenance: Timer | undefined;

  /** Resolves once every worker is listening. */
  static async start(plan: Plan, clock: Clock, log: Log): Promise<Service> {
    log.least = plan.config.log_level;
    for (const warning of plan.warnings) log.warn(warning);
    for (const fault of plan.certificates.outOfDate) log.error(fault);
    const service = new Service(plan, clock, log);
    try {
      await service.#start();
    } catch (error) {
      await service.stop();
      throw error;
    }
    log.notice(`listening on ${doorsOf(plan.config).map(nameOf).join(", ")}`);
    return service;
  }

  private constructor(
    plan: Plan,
    clock: Clock,
    private readonly log: Log,
  ) {
    const { workers, state_dir } = plan.config;
    if (state_dir !== undefined) makeStateDirectory(state_dir, plan.user);
    this.#ports = new Ports(doorsOf(plan.config), workers, log);
    if (plan.user !== undefined && !doorsOf(plan.config).some(bindsAsRoot)) becomeUser(plan.user);
    this.#plan = plan;
    this.#shared = allocateShared(plan, clock);
    this.counters = new Counters(this.#shared.counters, 0);
    this.#store = new CacheStore(this.#shared.cache, MAIN_THREAD);
    this.#cacheFile =
      state_dir === undefined
        ? undefined
        : new CacheFile(state_dir, this.#store, () => defaultNames(this.#plan.routing), clock, log);
    this.#zones = new ZoneKeeper(state_dir, (zone) => this.#everyWorker((worker) => worker.setZone(zone)), log);
    this.#reloader = new Reloader(plan, (next) => this.#apply(next), log);
  }

  /** Resolves once every worker serves by the new configuration, or it has been found wanting. */
  reload(): Promise<ReloadOutcome> {
    return this.#reloader.reload();
  }

  async stop(): Promise<void> {
    clearInterval(this.#maintenance);
    await this.#everyWorker((worker) => worker.stop());
    this.#ports.close();
    this.#zones.close();
    await this.#cacheFile?.save();
  }

  async #start(): Promise<void> {
    const { config, zones } = this.#plan;
    await this.#cacheFile?.restore(config.cache_exclude);
    await this.#zones.configure(zones);
    const setup = (): WorkerSetup => ({ plan: this.#plan, shared: this.#shared, zones: this.#zones.current() });
    const main: MainCalls = { log: this.log.write, update: (request) => this.#zones.update(request) };
    for (let number = 1; number <= config.workers; number++) {
      this.workers.push(new Supervisor(number, { setup, ports: this.#ports, main, log: this.log }));
    }
    this.#maintenance = setInterval(() => this.#maintain(), MAINTENANCE_MS);
    await this.#everyWorker((worker) => worker.ready);
    if (this.#plan.user !== undefined) becomeUser(this.#plan.user);
  }

  /** Only a plugin's `setup` can still fail here. The workers that have switched then switch back. */
  async #apply(plan: Plan): Promise<void> {
    const previous = this.#plan;
    try {
      await this.#switchTo(plan);
    } catch (error) {
      await this.#switchTo(previous);
      throw error;
    }
    const { cache_exclude } = plan.config;
    if (!Bun.deepEquals(cache_exclude, previous.config.cache_exclude)) flushDomains(this.#store, cache_exclude);
    Bun.gc(false);
  }

  async #switchTo(plan: Plan): Promise<void> {
    await this.#zones.configure(plan.zones);
    this.#shared = { ...this.#shared, health: healthFor(plan, this.#plan, this.#shared.health) };
    this.#plan = plan;
    this.log.least = plan.config.log_level;
    await this.#everyWorker((worker) => worker.reconfigure());
  }

  #maintain(): void {
    for (const worker of this.workers) worker.checkPulse();
    this.#cacheFile?.maintain();
    this.#reloader.watch();
    try {
      this.#limitHttps();
      if (this.#ports.followAddresses()) void this.#everyWorker((worker) => worker.updateDoors());
    } catch (error) {
      this.log.warn(`cannot look over the sockets: ${messageOf(error)}`);
    }
  }

  #limitHttps(): void {
    const { local_doh, max_clients } = this.#plan.config;
    const ports = local_doh.listen_addresses.map(({ port }) => port);
    const limit = Math.min(max_clients, Math.floor(descriptorLimit() * HTTPS_SHARE));
    if (ports.length > 0 && limitConnections(ports, limit) > 0)
      this.log.warn(`over ${limit} DoH connections; closing some`);
  }

  async #everyWorker(action: (worker: Supervisor) => Promise<void>): Promise<void> {
    await Promise.all(this.workers.map(action));
  }
}
