import type { XdpQueue } from "../../listeners/xdp/listener.ts";
import type { Log } from "../../observe/log.ts";
import type { TopCounts } from "../../observe/tops.ts";
import { detachAdopted } from "../../system/adopted-sockets.ts";
import { messageOf } from "../../system/errors.ts";
import { Heartbeat } from "../../system/heartbeat.ts";
import { startThread } from "../../system/threads.ts";
import type { Name } from "../../wire/name.ts";
import { Calls, type Envelope } from "../common/calls.ts";
import type { ListenFault } from "../common/listen-addresses.ts";
import {
  forWorker,
  type MainCalls,
  type WorkerCalls,
  type WorkerChange,
  type WorkerSetup,
} from "../common/messages.ts";
import { releaseLocks } from "../common/shared.ts";
import type { KeyReply } from "../worker/fetch-keys.ts";
import type { Ports } from "./ports.ts";

/** Keeps a worker that dies at once, every time, from taking a whole core. */
const MIN_LIFETIME_MS = 250;
/** It counts checks in a row, not time, so that no worker is replaced because the whole process was paused. */
const MAX_MISSED_BEATS = { inPlugin: 2, elsewhere: 10 };

/** A thread in a system call cannot be ended until the call returns. After this long it is abandoned. */
const ABANDON_MS = 1000;

export interface SupervisorParts {
  /** The current setup, for a new worker or a reload. */
  setup: () => WorkerSetup;
  ports: Ports;
  xdpQueues: () => XdpQueue[];
  main: MainCalls;
  log: Log;
}

/** Keeps one worker running. Its sockets outlive it, so queries wait there for its replacement. */
export class Supervisor {
  /** What went wrong with the first worker's listeners, once it is listening. It rejects if that worker cannot start. */
  readonly ready: Promise<ListenFault[]>;
  /** Whether some listener could not be opened. */
  hasListenFaults = false;
  listening = false;
  restarts = 0;
  readonly #heartbeat: Heartbeat;
  #thread: Worker | undefined;
  #calls: Calls<WorkerCalls> | undefined;
  #adoptedFds: Int32Array | undefined;
  #exited: Promise<void> = Promise.resolve();
  #onClosed = (): void => {};
  #cause = "";
  #reported = new Set<string>();
  #missedBeats = 0;
  #stopping = false;

  constructor(
    private readonly number: number,
    private readonly parts: SupervisorParts,
  ) {
    this.#heartbeat = new Heartbeat(parts.setup().shared.heartbeats[number - 1]);
    this.ready = this.#spawn();
  }

  updateListeners(): Promise<void> {
    const opened = this.#calls?.ask("listen", ...this.#sources());
    return this.#bringUpToDate(opened?.then((faults) => this.#report(faults)));
  }

  /** Rejects if the worker could not build the new engine. It then still serves with the old. */
  async reconfigure(): Promise<void> {
    const calls = this.#calls;
    await calls?.ask("configure", this.number, forWorker(this.parts.setup())).catch((error: unknown) => {
      if (calls === this.#calls) throw error;
    });
  }

  change(change: WorkerChange): Promise<void> {
    return this.#bringUpToDate(this.#calls?.ask("change", change));
  }

  async tops(): Promise<TopCounts | undefined> {
    return this.#calls?.ask("tops").catch(() => undefined);
  }

  async fetchKeys(zone: Name, avoid: string[]): Promise<KeyReply | undefined> {
    return this.#calls?.ask("fetchKeys", zone, avoid).catch(() => undefined);
  }

  async drain(): Promise<void> {
    this.#stopping = true;
    await this.#calls?.ask("drain").catch(() => {});
  }

  /** Call it once a second. */
  checkHeartbeat(): void {
    this.#missedBeats = this.#heartbeat.take() || this.#thread === undefined ? 0 : this.#missedBeats + 1;
    const plugin = this.parts.setup().plan.plugins[this.#heartbeat.task];
    if (this.#missedBeats < MAX_MISSED_BEATS[plugin === undefined ? "elsewhere" : "inPlugin"]) return;
    void this.kill(plugin === undefined ? "it was stuck" : `it was stuck in plugin ${plugin.path}`);
  }

  /** Ends the thread wherever it is. Another takes its place. */
  kill(cause: string = "it was ended"): Promise<void> {
    this.#cause ||= cause;
    if (this.#adoptedFds !== undefined) detachAdopted(this.#adoptedFds);
    this.#adoptedFds = undefined;
    this.#thread?.terminate();
    setTimeout(this.#onClosed, ABANDON_MS).unref();
    return this.#exited;
  }

  stop(): Promise<void> {
    this.#stopping = true;
    return this.kill();
  }

  /** The XDP queues are assigned to the workers round robin. */
  #sources(): Parameters<WorkerCalls["listen"]> {
    const { ports, xdpQueues, setup } = this.parts;
    const { workers } = setup().plan.config;
    return [ports.addressesFor(this.number), xdpQueues().filter((_, index) => index % workers === this.number - 1)];
  }

  /** A worker that cannot take a change is replaced, and its replacement starts with the change made. */
  async #bringUpToDate(call: Promise<void> | undefined): Promise<void> {
    await call?.catch((error: unknown) => this.kill(messageOf(error)));
  }

  async #spawn(): Promise<ListenFault[]> {
    if (this.#stopping) return [];
    const startedAt = performance.now();
    const thread = startThread("worker");
    const calls = new Calls<WorkerCalls>((envelope) => thread.postMessage(envelope), this.parts.main);
    thread.onmessage = ({ data }: MessageEvent<Envelope>): void => calls.receive(data);
    thread.onerror = ({ message }): void => void (this.#cause ||= /^\w*error: (.*)/im.exec(message)?.[1] ?? message);
    const exited = Promise.withResolvers<void>();
    this.#exited = exited.promise;
    this.#onClosed = (): void => exited.resolve(this.#thread === thread ? this.#onExit(startedAt) : undefined);
    thread.addEventListener("close", this.#onClosed);
    [this.#thread, this.#calls, this.#cause] = [thread, calls, ""];
    try {
      const [, , faults] = await Promise.all([
        calls.ask("adoptedFds").then((adoptedFds) => (this.#adoptedFds = adoptedFds)),
        calls.ask("configure", this.number, forWorker(this.parts.setup())),
        calls.ask("listen", ...this.#sources()),
      ]);
      this.listening = true;
      this.hasListenFaults = faults.length > 0;
      return faults;
    } catch (error) {
      await this.kill(messageOf(error));
      throw new Error(`worker ${this.number} could not start: ${messageOf(error)}`, { cause: error });
    }
  }

  /** Listeners are tried again every second, so a fault is logged only when it is new. */
  #report(faults: ListenFault[]): void {
    this.hasListenFaults = faults.length > 0;
    for (const { message, isCovered } of faults) {
      if (this.#reported.has(message)) continue;
      if (isCovered) this.parts.log.warn(`${message}; until it can, QUIC there may reply from another address`);
      else this.parts.log.error(message);
    }
    this.#reported = new Set(faults.map(({ message }) => message));
  }

  #onExit(startedAt: number): void {
    const cause = this.#cause || "it exited";
    this.#calls?.abandon(new Error(cause));
    this.#thread = this.#calls = this.#adoptedFds = undefined;
    this.listening = false;
    this.restarts++;
    this.#heartbeat.leave();
    releaseLocks(this.parts.setup().shared, this.number);
    if (this.#stopping) return;
    this.parts.log.error(`worker ${this.number} died (${cause}); starting another`);
    // A replacement serves on the listeners that it can open. If it cannot start at all, this runs again.
    const report = (faults: ListenFault[]): void => this.#report(faults);
    setTimeout(
      () => void this.#spawn().then(report, () => {}),
      Math.max(0, startedAt + MIN_LIFETIME_MS - performance.now()),
    );
  }
}
