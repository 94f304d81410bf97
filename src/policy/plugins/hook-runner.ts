/** Runs hooks under limits, so that a faulty one fails only its own query. */
import { createContext, Script } from "node:vm";
import type { Log } from "../../observe/log.ts";
import { Throttle } from "../../observe/throttle.ts";
import type { Heartbeat } from "../../system/heartbeat.ts";
import type { PluginSpec } from "./load.ts";

/** How long a hook may hold the thread. It is well short of the silence that gets a worker replaced. */
const MAX_BUSY_MS = 500;
/** Per worker. Past it the oldest gives way, so hooks that hang cannot shut out those that do not. */
const MAX_WAITING = 1024;
const MAX_LINES_PER_SECOND = 20;

/** This thread's unsettled hooks, oldest first. They outlive a reload. */
const waiting: { index: number; fail: (cause: Error) => void }[] = [];

export class HookRunner {
  readonly #script = new Script("call()");
  readonly #scope: { call?: () => unknown } = createContext({ call: undefined });
  readonly #throttle = new Throttle(MAX_LINES_PER_SECOND);

  constructor(
    private readonly spec: PluginSpec,
    private readonly index: number,
    private readonly heartbeat: Heartbeat,
    private readonly log: Log,
  ) {}

  /** What the hook returns. It throws, or its promise rejects, if the hook does or runs out of time. */
  run(hook: () => unknown): unknown {
    this.#scope.call = hook;
    this.heartbeat.enter(this.index);
    try {
      // Only a script's timeout can break into a loop without ending the thread.
      const timeout = Math.min(this.spec.timeoutMs, MAX_BUSY_MS);
      const result: unknown = this.#script.runInContext(this.#scope, { timeout });
      return result instanceof Promise ? this.#await(result) : result;
    } finally {
      this.#leave();
    }
  }

  report(fault: string, now: number): void {
    if (this.#throttle.admits(now)) this.log.error(`plugin ${this.spec.path}: ${fault}`);
  }

  #await(result: Promise<unknown>): Promise<unknown> {
    const { timeoutMs } = this.spec;
    const { promise, resolve, reject } = Promise.withResolvers<unknown>();
    const entry = { index: this.index, fail: reject };
    if (waiting.push(entry) > MAX_WAITING) waiting.shift()?.fail(new Error(`over ${MAX_WAITING} hooks are waiting`));
    const timer = setTimeout(() => reject(new Error(`timed out after ${timeoutMs}ms`)), timeoutMs);
    result.then(resolve, reject);
    return promise.finally(() => {
      clearTimeout(timer);
      const at = waiting.indexOf(entry);
      if (at >= 0) waiting.splice(at, 1);
      this.#leave();
    });
  }

  /** Nothing tells when a waiting hook resumes. If the thread hangs meanwhile, the latest one is blamed. */
  #leave(): void {
    const latest = waiting.at(-1);
    if (latest === undefined) this.heartbeat.leave();
    else this.heartbeat.enter(latest.index);
  }
}
