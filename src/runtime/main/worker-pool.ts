import type { ServiceStatus } from "../../admin/control.ts";
import type { TopCounts } from "../../observe/tops.ts";
import { messageOf } from "../../system/errors.ts";
import type { WorkerChange } from "../common/messages.ts";
import { Supervisor, type SupervisorParts } from "./supervisor.ts";

export class WorkerPool {
  readonly workers: Supervisor[] = [];

  constructor(private readonly parts: SupervisorParts) {}

  /** A successor starts without any port that its predecessor still holds, and keeps trying to bind it. */
  async start(isSuccessor: boolean): Promise<void> {
    const { workers } = this.parts.setup().plan.config;
    for (let number = 1; number <= workers; number++) this.workers.push(new Supervisor(number, this.parts));
    const faults = (await Promise.all(this.workers.map((worker) => worker.ready))).flat();
    const fault = faults.find(({ isCovered }) => !isCovered);
    if (fault !== undefined && !isSuccessor) throw new Error(fault.message);
  }

  async each(action: (worker: Supervisor) => Promise<void>): Promise<void> {
    await Promise.all(this.workers.map(action));
  }

  /** Resolves once every worker has the change. */
  readonly change = (change: WorkerChange): Promise<void> => this.each((worker) => worker.change(change));

  get status(): Pick<ServiceStatus, "workers" | "workerRestarts"> {
    return {
      workers: this.workers.filter((worker) => worker.listening).length,
      workerRestarts: this.workers.reduce((sum, worker) => sum + worker.restarts, 0),
    };
  }

  async tops(): Promise<TopCounts[]> {
    return (await Promise.all(this.workers.map((worker) => worker.tops()))).filter((counts) => counts !== undefined);
  }

  /** Call it once a second. */
  maintain(): void {
    for (const worker of this.workers) worker.checkHeartbeat();
    try {
      const changed = this.parts.ports.followAddresses();
      for (const worker of this.workers) if (changed || worker.hasListenFaults) void worker.updateListeners();
    } catch (error) {
      this.parts.log.warn(`cannot look over the sockets: ${messageOf(error)}`);
    }
  }
}
