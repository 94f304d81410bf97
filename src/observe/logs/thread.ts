/** Starts, configures and stops the log thread from the main thread. It runs only while a log is on. */
import type { Config } from "../../config/schema.ts";
import type { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { startThread } from "../../system/threads.ts";
import type { Log } from "../log.ts";
import { DroppedLines, type LogMemory } from "./memory.ts";
import { type DeviceLabels, type LogSettings, logSettingsOf } from "./settings.ts";

const CONFIGURE_MS = 15_000;
const CLOSE_MS = 4000;

export interface LogRequest {
  /** Counts from 1, and goes on counting from one thread to the next. */
  id: number;
  settings: LogSettings | undefined;
  memory: LogMemory;
  clock: SharedArrayBuffer;
}

export type LogMessage = LogRequest | { devices: DeviceLabels };

export type LogReport = { warning: string } | { id: number; failure: string | undefined };

export class LogThread {
  readonly #dropped: DroppedLines;
  readonly #waiting = new Map<number, (failure: string | undefined) => void>();
  #thread: Worker | undefined;
  #lastId = 0;

  constructor(
    private readonly memory: LogMemory,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {
    this.#dropped = new DroppedLines(memory);
  }

  get dropped(): number {
    return this.#dropped.total;
  }

  /** Opens the files anew. If one cannot be opened it rejects, and the logs stay as they were. */
  async configure(config: Config): Promise<void> {
    const settings = logSettingsOf(config);
    if (settings === undefined) return this.close();
    await this.#request((this.#thread ??= this.#start()), settings, CONFIGURE_MS);
  }

  /** Tells the thread, if there is one, who is now at each address. */
  label(directory: { labels(): DeviceLabels }): void {
    this.#thread?.postMessage({ devices: directory.labels() } satisfies LogMessage);
  }

  /** Writes what is left, but does not wait long for a stalled file. */
  async close(): Promise<void> {
    const thread = this.#thread;
    if (thread === undefined) return;
    this.#thread = undefined;
    await this.#request(thread, undefined, CLOSE_MS).catch((error: unknown) => this.log.warn(messageOf(error)));
    thread.terminate();
  }

  #start(): Worker {
    const thread = startThread("log");
    thread.addEventListener("message", ({ data }: MessageEvent<LogReport>) => {
      if ("warning" in data) this.log.warn(data.warning);
      else this.#waiting.get(data.id)?.(data.failure);
    });
    thread.addEventListener("error", ({ message }) => {
      this.log.error(`the log thread failed, and a reload starts it again: ${message}`);
      thread.terminate();
      if (this.#thread === thread) this.#thread = undefined;
      for (const settle of this.#waiting.values()) settle("the log thread failed");
    });
    return thread;
  }

  async #request(thread: Worker, settings: LogSettings | undefined, withinMs: number): Promise<void> {
    const id = ++this.#lastId;
    const { promise, resolve } = Promise.withResolvers<string | undefined>();
    const timer = setTimeout(resolve, withinMs, "the log files do not respond; check their disk");
    this.#waiting.set(id, resolve);
    thread.postMessage({ id, settings, memory: this.memory, clock: this.clock.memory } satisfies LogRequest);
    const failure = await promise;
    clearTimeout(timer);
    this.#waiting.delete(id);
    if (failure !== undefined) throw new Error(failure);
  }
}
