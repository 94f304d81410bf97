/** When to load the configuration again, and which of its keys a running resolver can take. */
import { ConfigError, Problems } from "../config/problems.ts";
import type { Config } from "../config/schema.ts";
import { versionOf } from "../config/watched.ts";
import type { Log } from "../observe/log.ts";
import { messageOf } from "../system/errors.ts";
import { loadPlan, type Plan } from "./plan.ts";

/** These shape sockets, threads or shared memory. */
const RESTART_KEYS: (keyof Config)[] = [
  "listen_addresses",
  "workers",
  "user_name",
  "state_dir",
  "cache_size",
  "udp_batching",
];

export interface ReloadOutcome {
  /** If there are any, nothing was changed. */
  errors: string[];
  /** Keys whose new values were not taken. */
  needRestart: string[];
}

export class Reloader {
  #plan: Plan;
  /** The files of the last attempt, good or bad, as they were then. */
  #loaded: Map<string, string>;
  #lastSeen = "";
  #running: Promise<unknown> = Promise.resolve();
  #queued: Promise<ReloadOutcome> | undefined;
  #busy = false;

  constructor(
    plan: Plan,
    private readonly apply: (plan: Plan) => Promise<void>,
    private readonly log: Log,
  ) {
    this.#plan = plan;
    this.#loaded = plan.files;
  }

  /** Requests that come during a reload share one more, which sees the files as they are after it. */
  reload(): Promise<ReloadOutcome> {
    this.#queued ??= this.#running.then(() => {
      this.#queued = undefined;
      this.#busy = true;
      return this.#reload().finally(() => (this.#busy = false));
    });
    return (this.#running = this.#queued);
  }

  /**
   * Call it once a second. Looking at what each path leads to catches renames and swapped links, which watching
   * does not. A change is taken once it has stood for a whole second, so that a file is not read half written.
   */
  watch(): void {
    if (!this.#plan.config.enable_hot_reload || this.#busy) return;
    const seen = [...this.#loaded.keys()].map(versionOf).join();
    if (seen === this.#lastSeen && seen !== [...this.#loaded.values()].join()) void this.reload();
    this.#lastSeen = seen;
  }

  async #reload(): Promise<ReloadOutcome> {
    const running = this.#plan;
    const problems = new Problems(running.file);
    try {
      const loaded = await loadPlan(running.file, problems);
      const needRestart = RESTART_KEYS.filter((key) => !Bun.deepEquals(loaded.config[key], running.config[key]));
      const kept = Object.fromEntries(needRestart.map((key) => [key, running.config[key]]));
      const plan = { ...loaded, config: { ...loaded.config, ...kept } };
      await this.apply(plan);
      this.#plan = plan;
      for (const warning of plan.warnings) this.log.warn(warning);
      if (needRestart.length > 0) this.log.warn(`a restart is needed to change ${needRestart.join(", ")}`);
      this.log.notice("configuration reloaded");
      return { errors: [], needRestart };
    } catch (error) {
      const errors = error instanceof ConfigError ? error.errors : [messageOf(error)];
      for (const line of errors) this.log.error(line);
      this.log.error("the configuration was not reloaded; the old one is still in use");
      return { errors, needRestart: [] };
    } finally {
      this.#loaded = problems.files;
    }
  }
}
