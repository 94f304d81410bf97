/** What one worker runs. Its listeners and their connections last; the engine behind them can be replaced. */
import { NetworkSet } from "../../clients/networks.ts";
import type { ListenerContext } from "../../listeners/listener.ts";
import { Log } from "../../observe/log.ts";
import type { CompiledLists } from "../../policy/lists/types.ts";
import { busyLoop } from "../../system/busy-loop.ts";
import { Clock } from "../../system/clock.ts";
import { Heartbeat } from "../../system/heartbeat.ts";
import { reclaimAfterReload } from "../../system/reclaim.ts";
import { sizeOfTables } from "../../zones/directory.ts";
import type { Calls } from "../common/calls.ts";
import { streamDescriptors } from "../common/descriptor-limits.ts";
import type { MainCalls, WorkerChange, WorkerSetup } from "../common/messages.ts";
import { buildEngine, capacityOf, type Engine, type EngineParts } from "./engine.ts";
import { WorkerListeners } from "./listeners.ts";

const MAINTENANCE_MS = 200;
/** A client that has just connected gets this long to send its query. */
const GRACE_MS = 200;
const DRAIN_CHECK_MS = 2;
/** Only a full collection is sure to free replaced lists and zones, and it stops the worker for about 10 ms. */
const LARGE_TABLE_BYTES = 1 << 20;

export class ServingWorker {
  readonly listeners: WorkerListeners;
  readonly #context: ListenerContext;
  readonly #heartbeat: Heartbeat;

  static async start(number: number, setup: WorkerSetup, main: Calls<MainCalls>): Promise<ServingWorker> {
    const log = new Log((level, message) => main.tell("log", level, message), setup.plan.config.log_level);
    const parts = { number, main, log };
    return new ServingWorker(parts, setup, await buildEngine(setup, parts));
  }

  private constructor(
    private readonly parts: EngineParts,
    { shared }: WorkerSetup,
    public engine: Engine,
  ) {
    const { number, log } = parts;
    this.#context = { ...listenerSettings(engine), clock: new Clock(shared.clock), log };
    this.listeners = new WorkerListeners(this.#context, engine.plan.certificates);
    this.#heartbeat = new Heartbeat(shared.heartbeats[number - 1]);
    setInterval(() => this.#maintain(), MAINTENANCE_MS);
    setImmediate(() => this.#maintain());
  }

  /** Queries in flight finish on the engine that they began on. */
  async reconfigure(setup: WorkerSetup): Promise<void> {
    const { forwarder, plan } = this.engine;
    const zoneBytes = sizeOfTables(this.engine.zones.directory);
    this.engine = await buildEngine(setup, { ...this.parts, previous: this.engine });
    Object.assign(this.#context, listenerSettings(this.engine));
    this.#context.log.least = setup.plan.config.log_level;
    await this.listeners.renew(setup.plan.certificates);
    if (forwarder !== this.engine.forwarder) setTimeout(() => forwarder.close(), plan.config.timeout);
    // The old tables are freed only once every thread has collected its handle on them.
    const isWorthPause =
      (plan.lists?.fingerprint !== setup.plan.lists?.fingerprint && areLarge(plan.lists)) ||
      zoneBytes > LARGE_TABLE_BYTES;
    setImmediate(() => reclaimAfterReload(this.parts.number, { fully: isWorthPause }));
  }

  change({ zone, decisions, devices }: WorkerChange): void {
    const engine = this.engine;
    if (zone !== undefined) engine.zones.change(zone);
    if (devices !== undefined) engine.devices.view = { ...engine.devices.view, ...devices };
    if (decisions === undefined) return;
    engine.paused.set(decisions.paused);
    engine.overrides.current = decisions.overrides;
  }

  async drain(): Promise<void> {
    const deadline = performance.now() + GRACE_MS + this.engine.plan.config.timeout;
    this.listeners.close();
    await Bun.sleep(GRACE_MS);
    do await Bun.sleep(DRAIN_CHECK_MS);
    while (this.engine.pipeline.waiting > 0 && performance.now() < deadline);
    // The last replies over UDP are still in their batch, and the thread is ended as soon as this returns.
    await new Promise<void>((resolve) => busyLoop.beforeWaiting(resolve));
  }

  #maintain(): void {
    this.#heartbeat.beat();
    this.#context.clock.maintain();
    this.engine.deadlines.maintain();
    this.engine.forwarder.maintain();
    this.engine.prefetcher?.maintain();
    this.listeners.maintain();
  }
}

function areLarge(lists: CompiledLists | undefined): boolean {
  return lists !== undefined && lists.names.entries.byteLength + lists.networks.entries.byteLength > LARGE_TABLE_BYTES;
}

function listenerSettings({ plan, pipeline }: Engine): Omit<ListenerContext, "clock" | "log"> {
  const { config } = plan;
  const descriptors = streamDescriptors(config);
  const proxies = new NetworkSet(config.proxy_protocol_from);
  return { pipeline, config, proxies, connectionLimit: Math.min(capacityOf(plan), descriptors) };
}
