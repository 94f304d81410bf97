import { CacheStore } from "../cache/store.ts";
import { Counters } from "../observe/counters.ts";
import type { Log } from "../observe/log.ts";
import type { Clock } from "../system/clock.ts";
import { messageOf } from "../system/errors.ts";
import { formatEndpoint } from "../wire/address.ts";
import type { Plan } from "./plan.ts";
import { Ports } from "./ports.ts";
import { becomeUser } from "./privileges.ts";
import { allocateShared, type Shared } from "./shared.ts";
import { CacheFile, makeStateDirectory } from "./state.ts";
import { Supervisor } from "./supervisor.ts";

const MAINTENANCE_MS = 1000;
/** The main thread's number where it holds a lock. No worker has it. */
const MAIN_THREAD = 255;

/** The running resolver, as the main thread holds it. This thread supervises, and answers no query. */
export class Service {
  readonly workers: Supervisor[] = [];
  readonly counters: Counters;
  readonly #ports: Ports;
  readonly #shared: Shared;
  readonly #cacheFile: CacheFile | undefined;
  #maintenance: Timer | undefined;

  /** Resolves once every worker is listening. */
  static async start(plan: Plan, clock: Clock, log: Log): Promise<Service> {
    for (const warning of plan.warnings) log.warn(warning);
    const service = new Service(plan, clock, log);
    try {
      await service.#start();
    } catch (error) {
      await service.stop();
      throw error;
    }
    log.notice(`listening on ${plan.config.listen_addresses.map(formatEndpoint).join(", ")}`);
    return service;
  }

  private constructor(
    private readonly plan: Plan,
    clock: Clock,
    private readonly log: Log,
  ) {
    const { listen_addresses, workers, state_dir, cache } = plan.config;
    if (state_dir !== undefined) makeStateDirectory(state_dir, plan.user);
    this.#ports = new Ports(listen_addresses, workers, log);
    if (plan.user !== undefined) becomeUser(plan.user);
    this.#shared = allocateShared(plan, clock);
    this.counters = new Counters(this.#shared.counters, 0);
    const store = new CacheStore(this.#shared.cache, MAIN_THREAD);
    this.#cacheFile = cache && state_dir !== undefined ? new CacheFile(state_dir, store, clock, log) : undefined;
  }

  async stop(): Promise<void> {
    clearInterval(this.#maintenance);
    await Promise.all(this.workers.map((worker) => worker.stop()));
    this.#ports.close();
    await this.#cacheFile?.save();
  }

  async #start(): Promise<void> {
    const { plan } = this;
    await this.#cacheFile?.restore(plan.config.cache_exclude);
    for (let number = 1; number <= plan.config.workers; number++) {
      this.workers.push(new Supervisor({ number, plan, shared: this.#shared }, this.#ports, this.log));
    }
    this.#maintenance = setInterval(() => this.#maintain(), MAINTENANCE_MS);
    await Promise.all(this.workers.map((worker) => worker.ready));
  }

  #maintain(): void {
    this.#cacheFile?.maintain();
    try {
      if (this.#ports.followAddresses()) for (const worker of this.workers) worker.updateSockets();
    } catch (error) {
      this.log.warn(`cannot list this host's addresses: ${messageOf(error)}`);
    }
  }
}
