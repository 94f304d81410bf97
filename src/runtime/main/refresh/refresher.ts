/** Keeps the lists that have `refresh` up to date. */
import type { ListDownload } from "../../../admin/control.ts";
import { versionOf } from "../../../config/file-version.ts";
import type { Log } from "../../../observe/log.ts";
import type { ListSpec } from "../../../policy/lists/types.ts";
import type { Clock } from "../../../system/clock.ts";
import { messageOf } from "../../../system/errors.ts";
import type { Plan } from "../plan/plan.ts";
import { downloadInChild, type Outcome } from "./child.ts";
import { lastConfirmed } from "./download-state.ts";

const FIRST_RETRY_MS = 10_000;
const MAX_RETRY_MS = 3_600_000;
/** Each wait is longer by up to this share, so that resolvers which started together do not ask together. */
const JITTER = 0.1;

interface Tracked {
  spec: ListSpec;
  periodMs: number;
  /** Both by `Clock.now()`. */
  dueAt: number;
  confirmedAt: number | undefined;
  /** In a row. */
  failures: number;
}

export interface RefresherParts {
  plan(): Plan;
  recompile(): Promise<void>;
  clock: Clock;
  log: Log;
}

export class Refresher {
  readonly #closing = new AbortController();
  #lists: Tracked[] = [];
  /** Those that `#lists` was made from. A reload replaces them. */
  #specs: ListSpec[] | undefined;
  #round: Promise<void> | undefined;

  constructor(private readonly parts: RefresherParts) {}

  get downloads(): ListDownload[] {
    const now = this.parts.clock.now();
    return this.#lists.map(({ spec, failures, confirmedAt }) => ({
      name: spec.name,
      failures,
      ageSeconds: confirmedAt === undefined ? undefined : Math.floor((now - confirmedAt) / 1000),
    }));
  }

  /** Call it once a second. */
  maintain(): void {
    if (this.#round !== undefined || this.#closing.signal.aborted) return;
    const { listSpecs } = this.parts.plan();
    if (listSpecs !== this.#specs) this.#track(listSpecs);
    const now = this.parts.clock.now();
    const due = this.#lists.filter(({ dueAt }) => dueAt <= now);
    if (due.length > 0) this.#round = this.#refresh(due).finally(() => (this.#round = undefined));
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#round;
  }

  #track(specs: ListSpec[]): void {
    const { clock } = this.parts;
    const { lists } = this.parts.plan().config;
    const jitter = drawJitter();
    this.#specs = specs;
    this.#lists = specs.flatMap((spec) => {
      const { url, refresh: periodMs } = lists[spec.name] ?? {};
      if (url === undefined || periodMs === undefined) return [];
      const failures = this.#lists.find((old) => old.spec.name === spec.name)?.failures ?? 0;
      const ageMs = clock.wall() - (lastConfirmed(spec.files[0], new URL(url)) ?? Infinity);
      // A date in the future says nothing of the copy's age.
      const confirmedAt = ageMs >= 0 ? clock.now() - ageMs : undefined;
      const isDue = confirmedAt === undefined || ageMs >= periodMs || failures > 0 || this.#differsFromLoaded(spec);
      return { spec, periodMs, failures, confirmedAt, dueAt: isDue ? 0 : confirmedAt + periodMs * jitter };
    });
  }

  async #refresh(due: Tracked[]): Promise<void> {
    const { config, routing } = this.parts.plan();
    const { signal } = this.#closing;
    // One for the round, so that lists of the same period stay together and share one compilation.
    const jitter = drawJitter();
    const outcomes = new Map<string, Outcome>();
    const request = { config, routing, specs: due.map(({ spec }) => spec) };
    const ending = await downloadInChild(request, (outcome) => outcomes.set(outcome.key, outcome), signal).catch(
      messageOf,
    );
    if (signal.aborted) return;
    for (const list of due) {
      const key = `lists.${list.spec.name}`;
      const unreported = { key, failed: true, text: `the download process ended early (${ending})` };
      this.#settle(list, outcomes.get(key) ?? unreported, jitter);
    }
    // Only now, so that the child's memory and the compiler's are never needed at once.
    if (due.some(({ spec }) => this.#differsFromLoaded(spec))) await this.parts.recompile();
  }

  #settle(list: Tracked, { key, failed, text }: Outcome, jitter: number): void {
    const { clock, log } = this.parts;
    const retryMs = Math.min(FIRST_RETRY_MS * 2 ** list.failures, MAX_RETRY_MS, list.periodMs);
    const waitMs = jitter * (failed ? retryMs : list.periodMs);
    list.dueAt = clock.now() + waitMs;
    list.failures = failed ? list.failures + 1 : 0;
    if (failed) {
      const loaded = this.parts.plan().lists?.reports.find(({ name }) => name === list.spec.name)?.loaded;
      const effect = loaded ? "its old rules stay in use" : "serving without it";
      log.warn(`${key}: ${text}; ${effect}, and the next try is in ${Math.round(waitMs / 1000)} s`);
    } else {
      list.confirmedAt = clock.now();
      log.notice(`${key}: ${text}`);
    }
  }

  /** It looks at the file, not the child's report, since `lists update` or a predecessor may have replaced it. */
  #differsFromLoaded({ files: [file] }: ListSpec): boolean {
    return versionOf(file) !== this.parts.plan().files.get(file);
  }
}

const drawJitter = (): number => 1 + JITTER * Math.random();
