import type { Budget } from "./budget.ts";

/** After this much cryptography, the worker's sockets get a turn. */
const SLICE_MS = 1;
/** An ordinary answer takes far less. A query that has taken more waits behind those that have not. */
const COSTLY_MS = 1;

/** Shares a worker's time between validation and everything else, so that a costly zone cannot hold up cache hits. */
export class Pacer {
  readonly #ordinary: (() => void)[] = [];
  readonly #costly: (() => void)[] = [];
  #spentMs = 0;
  #isResting = false;

  run<Result>(budget: Budget, work: () => Result): Result | Promise<Result> {
    if (!this.#isResting) return this.#timed(budget, work);
    const queue = budget.spentMs < COSTLY_MS ? this.#ordinary : this.#costly;
    return new Promise((resolve) => queue.push(() => resolve(Promise.try(() => this.#timed(budget, work)))));
  }

  #timed<Result>(budget: Budget, work: () => Result): Result {
    const startedAt = performance.now();
    try {
      return work();
    } finally {
      const ms = performance.now() - startedAt;
      budget.spentMs += ms;
      this.#spentMs += ms;
      this.#isResting = this.#spentMs >= SLICE_MS;
      if (this.#isResting) setImmediate(this.#resume);
    }
  }

  readonly #resume = (): void => {
    this.#spentMs = 0;
    this.#isResting = false;
    while (!this.#isResting) {
      const next = this.#ordinary.shift() ?? this.#costly.shift();
      if (next === undefined) return;
      next();
    }
  };
}
