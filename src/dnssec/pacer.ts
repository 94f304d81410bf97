import type { Clock } from "../system/clock.ts";
import type { Budget } from "./budget.ts";

/** After this much cryptography, the worker's sockets get a turn. */
const SLICE_MS = 1;
/** An ordinary answer takes far less. A query that has taken more waits behind those that have not. */
const COSTLY_MS = 1;
/** Cheap queries overtake a costly one for only this long, or a steady flow would keep it waiting for ever. */
const MAX_OVERTAKING_MS = 250;

interface Turn {
  dueAt: number;
  start(): void;
}

/** Shares a worker's time between validation and everything else, so that a costly zone cannot hold up cache hits. */
export class Pacer {
  readonly #ordinary: Turn[] = [];
  readonly #costly: Turn[] = [];
  #spentMs = 0;
  #workedUntil = 0;
  #isYielding = false;

  constructor(private readonly clock: Clock) {}

  run<Result>(budget: Budget, work: () => Result): Result | Promise<Result> {
    if (!this.#isYielding) return this.#timed(budget, work);
    const isCostly = budget.spentMs >= COSTLY_MS;
    const queue = isCostly ? this.#costly : this.#ordinary;
    const dueAt = this.clock.now() + (isCostly ? MAX_OVERTAKING_MS : 0);
    return new Promise((resolve) =>
      queue.push({ dueAt, start: () => resolve(Promise.try(() => this.#timed(budget, work))) }),
    );
  }

  #timed<Result>(budget: Budget, work: () => Result): Result {
    const startedAt = this.clock.now();
    // Time since the last piece of work is credited, so light work never has to wait.
    this.#spentMs = Math.max(0, this.#spentMs - (startedAt - this.#workedUntil));
    try {
      return work();
    } finally {
      this.#workedUntil = this.clock.now();
      const ms = this.#workedUntil - startedAt;
      budget.spentMs += ms;
      this.#spentMs += ms;
      this.#isYielding = this.#spentMs >= SLICE_MS;
      if (this.#isYielding) setImmediate(this.#resume);
    }
  }

  readonly #resume = (): void => {
    this.#spentMs = 0;
    this.#isYielding = false;
    while (!this.#isYielding) {
      const next = (firstDueAt(this.#costly) < firstDueAt(this.#ordinary) ? this.#costly : this.#ordinary).shift();
      if (next === undefined) return;
      next.start();
    }
  };
}

function firstDueAt(queue: Turn[]): number {
  return queue.at(0)?.dueAt ?? Infinity;
}
