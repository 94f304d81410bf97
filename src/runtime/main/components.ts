import { flushDomains, flushLinks } from "../../cache/flush.ts";
import { CacheStore } from "../../cache/store.ts";
import { Flushes } from "../../dnssec/flushes.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import type { XdpInterfaces } from "../../listeners/xdp/interfaces.ts";
import { Counters } from "../../observe/counters.ts";
import type { Log } from "../../observe/log.ts";
import { LogThread } from "../../observe/logs/thread.ts";
import { recentFor } from "../../observe/recent/recent.ts";
import type { Clock } from "../../system/clock.ts";
import { reclaimAfterReload } from "../../system/reclaim.ts";
import type { Routing } from "../../upstreams/routes.ts";
import type { Name } from "../../wire/name.ts";
import { directoryOf } from "../../zones/directory.ts";
import { ZoneUpdater } from "../../zones/updates/updater.ts";
import { listenAddressesOf } from "../common/listen-addresses.ts";
import type { MainCalls, WorkerSetup } from "../common/messages.ts";
import { allocateShared, blocksFor, healthFor, type Shared } from "../common/shared.ts";
import { DecisionStore } from "./decisions.ts";
import { DeviceMonitor } from "./devices/monitor.ts";
import { type Inheritance, predecessorIn } from "./inherit.ts";
import type { Plan } from "./plan/plan.ts";
import { Ports } from "./ports.ts";
import { Refresher } from "./refresh/refresher.ts";
import { Reloader } from "./reload.ts";
import { AnchorTracker } from "./rollover/tracker.ts";
import { CacheFile, makeStateDirectory } from "./state.ts";
import { WorkerPool } from "./worker-pool.ts";

/** The main thread's number where it holds a lock. No worker has it. */
const MAIN_THREAD = 255;

/** The parts that the main thread runs, wired to each other and to the plan. `Service` starts and stops them. */
export class Components {
  readonly counters: Counters;
  readonly ports: Ports;
  readonly pool: WorkerPool;
  readonly store: CacheStore;
  readonly cacheFile: CacheFile | undefined;
  readonly zones: ZoneUpdater;
  readonly decisions: DecisionStore;
  readonly devices: DeviceMonitor;
  readonly logs: LogThread;
  readonly reloader: Reloader;
  readonly refresher: Refresher;
  /** Workers answer a little before the start is complete. An update that they pass on waits for this. */
  readonly started = Promise.withResolvers<void>();
  readonly anchors: AnchorTracker | undefined;
  #loaded: Plan;
  /** The loaded plan, with the trust anchors as they are now. */
  plan: Plan;
  shared: Shared;
  xdp: XdpInterfaces | undefined;
  fleet: Fleet | undefined;
  /** False while it starts, hands over or stops. */
  serving = false;

  constructor(
    plan: Plan,
    inheritance: Inheritance,
    readonly clock: Clock,
    readonly log: Log,
  ) {
    const { workers, state_dir } = plan.config;
    if (state_dir !== undefined) makeStateDirectory(state_dir, plan.user);
    this.anchors = state_dir === undefined ? undefined : this.#anchorTracker(state_dir);
    this.#loaded = plan;
    this.plan = this.anchors?.applyTo(plan) ?? plan;
    this.ports = new Ports(listenAddressesOf(plan.config), inheritance, workers, log);
    this.shared = allocateShared(plan, clock);
    this.pool = new WorkerPool({
      setup: () => this.setup(),
      ports: this.ports,
      xdpQueues: () => this.xdp?.queues ?? [],
      main: this.#mainCalls(),
      log,
    });
    const { change } = this.pool;
    this.counters = new Counters(this.shared.counters, 0);
    this.store = new CacheStore(this.shared.cache, MAIN_THREAD);
    const routing = (): Routing => this.plan.routing;
    this.cacheFile = state_dir === undefined ? undefined : new CacheFile(state_dir, this.store, routing, clock, log);
    this.zones = new ZoneUpdater(state_dir, (zone) => change({ zone }), log, predecessorIn(inheritance));
    this.decisions = new DecisionStore(state_dir, inheritance, (decisions) => change({ decisions }), clock, log);
    this.devices = new DeviceMonitor(plan, clock, log, (devices) => {
      this.logs.label(this.devices.directory);
      void change({ devices });
    });
    this.logs = new LogThread(this.shared.logs, clock, log);
    this.reloader = new Reloader(plan, (next) => this.#apply(next), log);
    const recompile = (): Promise<void> => this.reloader.recompileLists();
    this.refresher = new Refresher({ plan: () => this.plan, recompile, clock, log });
  }

  setup(): WorkerSetup {
    return {
      plan: this.plan,
      shared: this.shared,
      zones: directoryOf(this.zones.current()),
      devices: this.devices.view,
      ...this.decisions.current,
    };
  }

  flushValidation(domain: Name): void {
    flushLinks(new CacheStore(this.shared.links, MAIN_THREAD), domain);
    new Flushes(this.shared.flushes).announce();
  }

  #anchorTracker(directory: string): AnchorTracker {
    return new AnchorTracker(directory, {
      plan: () => this.#loaded,
      fetchKeys: async (zone, avoid) => this.pool.workers.find((worker) => worker.listening)?.fetchKeys(zone, avoid),
      publish: () => this.reloader.reapply(),
      clock: this.clock,
      log: this.log,
    });
  }

  #mainCalls(): MainCalls {
    return {
      log: this.log.write,
      update: (request) => this.started.promise.then(() => (this.fleet ?? this.zones).update(request)),
      traceDevice: (client) => this.devices.trace(client),
      share: (entries) => this.fleet?.share(entries),
    };
  }

  /** A plugin's `setup` or a log file can still fail here. Whatever has switched then switches back. */
  async #apply(plan: Plan): Promise<void> {
    const previous = this.#loaded;
    try {
      await this.#switchTo(plan);
    } catch (error) {
      await this.#switchTo(previous);
      throw error;
    }
    const arrived = previous.certificates.waiting.filter((listener) => !plan.certificates.waiting.includes(listener));
    if (arrived.length > 0) await this.pool.each((worker) => worker.updateListeners());
    for (const listener of arrived) this.log.notice(`${listener} has its certificate, and waits no longer`);
    const { cache_exclude } = plan.config;
    if (!Bun.deepEquals(cache_exclude, previous.config.cache_exclude)) flushDomains(this.store, cache_exclude);
    // A minor collection would leave the old lists. This thread answers no query, so it can afford a full one.
    // It waits until the callers have let go of the old plan.
    setImmediate(() => reclaimAfterReload(0, { fully: true }));
  }

  async #switchTo(loaded: Plan): Promise<void> {
    const plan = this.anchors?.applyTo(loaded) ?? loaded;
    await this.logs.configure(plan.config);
    await this.zones.configure(plan.zones);
    const recent = recentFor(plan.config, this.shared.recent);
    const blocks = blocksFor(plan, this.shared.blocks);
    this.shared = { ...this.shared, recent, blocks, health: healthFor(plan, this.plan, this.shared.health) };
    [this.#loaded, this.plan] = [loaded, plan];
    this.devices.configure(plan);
    this.logs.label(this.devices.directory);
    this.log.least = plan.config.log_level;
    await this.pool.each((worker) => worker.reconfigure());
  }
}
