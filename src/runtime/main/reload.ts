/** When to load the configuration again, and which of its keys a running resolver can apply. */
import type { ReloadOutcome } from "../../admin/control.ts";
import { ENCRYPTED_LISTENERS } from "../../config/listeners.ts";
import { ConfigError, Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import { versionOf } from "../../config/file-version.ts";
import { loadCertificates } from "../../listeners/certificates.ts";
import type { Log } from "../../observe/log.ts";
import { messageOf } from "../../system/errors.ts";
import { SerialQueue } from "../../system/serial-queue.ts";
import { loadLists, loadPlan, newGeneration, type Plan } from "./plan/plan.ts";
import { listDates } from "./refresh/download-state.ts";
import { FileWatch } from "./watch.ts";

/** These determine sockets, threads, shared memory or the application log. */
const RESTART_KEYS: (keyof Config)[] = [
  "listen_addresses",
  "workers",
  "user_name",
  "state_dir",
  "cache_size",
  "udp_batching",
  "xdp",
  "redis",
  "log_file",
  "log_format",
  "use_syslog",
];

export class Reloader {
  readonly tally = { reloads: 0, failedReloads: 0 };
  readonly #files: FileWatch;
  readonly #certificates: FileWatch;
  /** What failed to load, and has not been loaded since. */
  readonly #failed = new Set<"configuration" | "lists" | "certificates">();
  readonly #queue = new SerialQueue();
  /** Requests that come during a reload share one more, which sees the files as they are after it. */
  readonly reload = this.#queue.coalesce(() => this.#reload());
  #plan: Plan;

  constructor(
    plan: Plan,
    private readonly apply: (plan: Plan) => Promise<void>,
    private readonly log: Log,
  ) {
    this.#plan = plan;
    this.#files = new FileWatch(plan.files);
    this.#certificates = new FileWatch(plan.certificates.files);
  }

  get lastWorked(): boolean {
    return this.#failed.size === 0;
  }

  /** Applies the plan in use once more, for a change that lies in none of its files. */
  reapply(): Promise<void> {
    return this.#queue.run(() => this.apply(this.#plan));
  }

  /** Reads the lists again and nothing else, so that a download never puts an unfinished edit into force. */
  recompileLists(): Promise<void> {
    return this.#queue.run(async () => {
      const plan = this.#plan;
      const problems = new Problems(plan.file);
      const paths = plan.listSpecs.flatMap(({ files }) => files);
      const versions = paths.map((path): [string, string] => [path, versionOf(path)]);
      const dates = listDates(plan.listSpecs, plan.config);
      try {
        const lists = await loadLists(plan.listSpecs, plan.config, problems, plan.lists);
        problems.throwIfAny();
        const files = new Map([...plan.files, ...versions]);
        await this.#switchTo({ ...plan, generation: newGeneration(), lists, listDates: dates, files });
        for (const [path, version] of versions) this.#files.files.set(path, version);
        for (const warning of problems.warnings) this.log.warn(warning);
        this.log.notice("lists reloaded");
        this.#failed.delete("lists");
      } catch (error) {
        this.#failed.add("lists");
        this.tally.failedReloads++;
        this.#report(error, "the old lists are still in use");
      }
    });
  }

  /** Call it once a second. Certificates are renewed unattended, so they are watched even without hot reload. */
  watch(): void {
    if (this.#queue.length > 0) return;
    if (this.#plan.config.enable_hot_reload && this.#files.hasChanged()) void this.reload();
    else if (this.#certificates.hasChanged()) void this.#queue.run(() => this.#renew());
  }

  async #reload(): Promise<ReloadOutcome> {
    const running = this.#plan;
    const problems = new Problems(running.file);
    try {
      const loaded = await loadPlan(running.file, problems, running);
      const needRestart = keysNeedingRestart(running.config, loaded.config);
      const kept = Object.fromEntries(needRestart.map((key) => [key, running.config[key]]));
      const config = { ...loaded.config, ...kept };
      const certificates = loadCertificates(config, problems, running.certificates);
      problems.throwIfAny();
      await this.#switchTo({ ...loaded, config, certificates });
      for (const warning of loaded.warnings) this.log.warn(warning);
      if (needRestart.length > 0) this.log.warn(`a restart is needed to change ${needRestart.join(", ")}`);
      this.log.notice("configuration reloaded");
      this.tally.reloads++;
      this.#failed.clear();
      return { errors: [], needRestart };
    } catch (error) {
      this.#failed.add("configuration");
      this.tally.failedReloads++;
      const errors = this.#report(error, "the configuration was not reloaded; the old one is still in use");
      return { errors, needRestart: [] };
    } finally {
      this.#files.files = problems.files;
    }
  }

  async #renew(): Promise<void> {
    const problems = new Problems(this.#plan.file);
    const certificates = loadCertificates(this.#plan.config, problems, this.#plan.certificates);
    this.#certificates.files = certificates.files;
    try {
      problems.throwIfAny();
      await this.#switchTo({ ...this.#plan, certificates });
      for (const warning of problems.warnings) this.log.warn(warning);
      this.log.notice("certificates reloaded");
      this.#failed.delete("certificates");
    } catch (error) {
      this.#failed.add("certificates");
      const waits = this.#plan.certificates.waiting.map((listener) => `; ${listener} still waits for its first`);
      this.#report(error, `the old certificates are still in use${waits.join("")}`);
    }
  }

  async #switchTo(plan: Plan): Promise<void> {
    await this.apply(plan);
    this.#plan = plan;
    this.#certificates.files = plan.certificates.files;
    for (const fault of plan.certificates.outOfDate) this.log.error(fault);
  }

  #report(error: unknown, consequence: string): string[] {
    const errors = error instanceof ConfigError ? error.errors : [messageOf(error)];
    for (const line of [...errors, consequence]) this.log.error(line);
    return errors;
  }
}

function keysNeedingRestart(running: Config, loaded: Config): (keyof Config)[] {
  const changeable = { cert_file: "", cert_key_file: "", wait_for_certificate: false, path: "", trusted_proxies: [] };
  return [
    ...RESTART_KEYS.filter((key) => !Bun.deepEquals(running[key], loaded[key])),
    ...(Bun.deepEquals(running.admin?.listen_address, loaded.admin?.listen_address) ? [] : (["admin"] as const)),
    ...ENCRYPTED_LISTENERS.filter(
      (key) => !Bun.deepEquals({ ...running[key], ...changeable }, { ...loaded[key], ...changeable }),
    ),
  ];
}
