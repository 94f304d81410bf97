import { Counters } from "../observe/counters.ts";
import type { Log } from "../observe/log.ts";
import type { Clock } from "../system/clock.ts";
import { formatEndpoint } from "../wire/address.ts";
import type { Plan } from "./plan.ts";
import { Ports } from "./ports.ts";
import { becomeUser } from "./privileges.ts";
import { allocateShared } from "./shared.ts";
import { Supervisor } from "./supervisor.ts";

const ADDRESS_CHECK_MS = 1000;

/** The running resolver, as the main thread holds it. This thread supervises, and answers no query. */
export class Service {
  readonly workers: Supervisor[];
  readonly counters: Counters;
  readonly #ports: Ports;
  readonly #addressCheck: Timer;

  /** Resolves once every worker is listening. */
  static async start(plan: Plan, clock: Clock, log: Log): Promise<Service> {
    for (const warning of plan.warnings) log.warn(warning);
    const service = new Service(plan, clock, log);
    try {
      await Promise.all(service.workers.map((worker) => worker.ready));
    } catch (error) {
      await service.stop();
      throw error;
    }
    log.notice(`listening on ${plan.config.listen_addresses.map(formatEndpoint).join(", ")}`);
    return service;
  }

  private constructor(plan: Plan, clock: Clock, log: Log) {
    this.#ports = new Ports(plan.config.listen_addresses, plan.config.workers, log);
    if (plan.user !== undefined) becomeUser(plan.user);
    const shared = allocateShared(plan, clock);
    this.counters = new Counters(shared.counters, 0);
    this.workers = Array.from(
      { length: plan.config.workers },
      (_, index) => new Supervisor({ number: index + 1, plan, shared }, this.#ports, log),
    );
    this.#addressCheck = setInterval(() => {
      if (this.#ports.followAddresses()) for (const worker of this.workers) worker.updateSockets();
    }, ADDRESS_CHECK_MS);
  }

  async stop(): Promise<void> {
    clearInterval(this.#addressCheck);
    await Promise.all(this.workers.map((worker) => worker.stop()));
    this.#ports.close();
  }
}
