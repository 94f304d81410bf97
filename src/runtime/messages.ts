/** What the main thread and the workers say to each other. */
import type { Level } from "../observe/log.ts";
import type { Plan } from "./plan.ts";
import type { BoundSocket } from "./ports.ts";
import type { Shared } from "./shared.ts";

export interface WorkerSetup {
  /** From 1. A replacement takes the number of the worker that it replaces. */
  number: number;
  plan: Plan;
  shared: Shared;
}

export type ToWorker = { kind: "start"; setup: WorkerSetup } | { kind: "listen"; sockets: BoundSocket[] };

export type FromWorker = { kind: "listening" } | { kind: "log"; level: Level; message: string };
