import type { Control, ReloadOutcome, ServiceStatus } from "../../admin/control.ts";
import { flushDomains, flushLinks } from "../../cache/flush.ts";
import { CacheStore } from "../../cache/store.ts";
import { Flushes } from "../../dnssec/flushes.ts";
import { HttpConnectionLimiter } from "../../listeners/https/connection-limiter.ts";
import type { XdpInterfaces } from "../../listeners/xdp/interfaces.ts";
import { droppedConsoleLines } from "../../observe/console.ts";
import { Counters } from "../../observe/counters.ts";
import { blockTotals } from "../../observe/list-blocks.ts";
import type { Log } from "../../observe/log.ts";
import { LogThread } from "../../observe/logs/thread.ts";
import { recentFor } from "../../observe/recent/recent.ts";
import type { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { reclaimAfterReload } from "../../system/reclaim.ts";
import type { Routing } from "../../upstreams/routes.ts";
import type { Name } from "../../wire/name.ts";
import { ExpiryWatch } from "../../zones/signed/expiry.ts";
import { directoryOf } from "../../zones/directory.ts";
import { ZoneUpdater } from "../../zones/updates/updater.ts";
import type { ZoneChange } from "../../zones/zone-data.ts";
import { WorkerPool } from "./worker-pool.ts";
import { DecisionStore, type Decisions } from "./decisions.ts";
import { httpQuotas } from "../common/descriptor-limits.ts";
import { DeviceMonitor } from "./devices/monitor.ts";
import { bindsAsRoot, bindsLate, listenAddressesOf, nameOf } from "../common/listen-addresses.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import { type HandoverState, type Inheritance, NOTHING_INHERITED, predecessorIn } from "./inherit.ts";
import type { MainCalls, WorkerSetup } from "../common/messages.ts";
import type { Plan } from "./plan/plan.ts";
import { Ports } from "./ports.ts";
import { becomeUser, becomeUserWhoBinds } from "./privileges.ts";
import { Refresher } from "./refresh/refresher.ts";
import { Reloader } from "./reload.ts";
import { AnchorTracker } from "./rollover/tracker.ts";
import { allocateShared, blocksFor, healthFor, type Shared } from "../common/shared.ts";
import { CacheFile, giveStateTo, makeStateDirectory } from "./state.ts";
import type { Supervisor } from "./supervisor.ts";

const MAINTENANCE_MS = 1000;
/** The main thread's number where it holds a lock. No worker has it. */
const MAIN_THREAD = 255;

/** The running resolver, as the main thread holds it. This thread supervises, and answers no query. */
export class Service {
  readonly counters: Counters;
  readonly #ports: Ports;
  readonly #pool: WorkerPool;
  readonly #store: CacheStore;
  readonly #cacheFile: CacheFile | undefined;
  readonly #zones: ZoneUpdater;
  readonly #expiries: ExpiryWatch;
  readonly #decisions: DecisionStore;
  readonly #devices: DeviceMonitor;
  readonly #logs: LogThread;
  readonly #reloader: Reloader;
  readonly #refresher: Refresher;
  /** Workers answer a little before this, and an update that they pass on waits for it. */
  readonly #started = Promise.withResolvers<void>();
  readonly #anchors: AnchorTracker | undefined;
  #loaded: Plan;
  /** The loaded one, under the trust anchors as they are now. */
  #plan: Plan;
  #shared: Shared;
  #admin: { close(): void } | undefined;
  #httpLimiter: HttpConnectionLimiter | undefined;
  #xdp: XdpInterfaces | undefined;
  #fleet: Fleet | undefined;
  #maintenance: Timer | undefined;
  #serving = false;

  /** Resolves once every worker is listening. */
  static async start(
    plan: Plan,
    clock: Clock,
    log: Log,
    inheritance: Inheritance = NOTHING_INHERITED,
  ): Promise<Service> {
    log.least = plan.config.log_level;
    for (const warning of plan.warnings) log.warn(warning);
    for (const fault of plan.certificates.outOfDate) log.error(fault);
    const service = new Service(plan, inheritance, clock, log);
    try {
      await service.#start(inheritance.predecessor !== undefined);
    } catch (error) {
      // It saves nothing: its cache may be empty, and the snapshot may be that of a resolver that is running.
      await service.#close();
      throw error;
    }
    log.notice(`listening on ${service.#ports.names.join(", ")}`);
    return service;
  }

  private constructor(
    plan: Plan,
    inheritance: Inheritance,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {
    const { workers, state_dir } = plan.config;
    if (state_dir !== undefined) makeStateDirectory(state_dir, plan.user);
    this.#anchors = state_dir === undefined ? undefined : this.#anchorTracker(state_dir);
    this.#loaded = plan;
    this.#plan = this.#anchors?.applyTo(plan) ?? plan;
    this.#ports = new Ports(listenAddressesOf(plan.config), inheritance, workers, log);
    this.#shared = allocateShared(plan, clock);
    this.#pool = new WorkerPool({
      setup: () => this.#setup(),
      ports: this.#ports,
      xdpQueues: () => this.#xdp?.queues ?? [],
      main: this.#mainCalls(),
      log,
    });
    this.counters = new Counters(this.#shared.counters, 0);
    this.#store = new CacheStore(this.#shared.cache, MAIN_THREAD);
    const routing = (): Routing => this.#plan.routing;
    this.#cacheFile = state_dir === undefined ? undefined : new CacheFile(state_dir, this.#store, routing, clock, log);
    const publish = (change: ZoneChange): Promise<void> => this.#pool.each((worker) => worker.changeZone(change));
    this.#zones = new ZoneUpdater(state_dir, publish, log, predecessorIn(inheritance));
    this.#expiries = new ExpiryWatch(clock, log);
    const announce = (decisions: Decisions): Promise<void> => this.#pool.each((each) => each.setDecisions(decisions));
    this.#decisions = new DecisionStore(state_dir, inheritance, announce, clock, log);
    this.#devices = new DeviceMonitor(plan, clock, log, (change) => {
      this.#logs.label(this.#devices.directory);
      void this.#pool.each((worker) => worker.setDevices(change));
    });
    this.#logs = new LogThread(this.#shared.logs, clock, log);
    this.#reloader = new Reloader(plan, (next) => this.#apply(next), log);
    const recompile = (): Promise<void> => this.#reloader.recompileLists();
    this.#refresher = new Refresher({ plan: () => this.#plan, recompile, clock, log });
  }

  get workers(): Supervisor[] {
    return this.#pool.workers;
  }

  /** Resolves once every worker serves by the new configuration, or it has been found wanting. */
  reload(): Promise<ReloadOutcome> {
    return this.#reloader.reload();
  }

  /** Lets `succeed` start another resolver on these sockets. It settles only if that one fails. */
  async handOver(succeed: (bequest: HandoverState) => Promise<void>): Promise<void> {
    const lost = this.#plan.user && listenAddressesOf(this.#plan.config).find(bindsAsRoot);
    if (lost) throw new Error(`under user_name, a new process could not bind ${nameOf(lost)}; restart instead`);
    if (this.#plan.user && this.#xdp)
      throw new Error("under user_name, a new process could not set up XDP; restart instead");
    if (!this.#serving) throw new Error("the resolver is stopping");
    this.#serving = false;
    this.#anchors?.suspend();
    const bequeath = async (image: HandoverState["image"]): Promise<void> => {
      await this.#cacheFile?.save();
      // An interface takes one program, so the sockets serve it until the successor has attached its own.
      await this.#xdp?.detach();
      const { pauses, text } = this.#decisions;
      await succeed({ sockets: this.#ports.bequest, pauses: pauses.current, decisions: text, image }).finally(() =>
        this.#xdp?.attach().catch((error: unknown) => this.log.error(messageOf(error))),
      );
    };
    await this.#zones.handOver(bequeath).finally(() => {
      this.#serving = true;
      this.#anchors?.resume();
    });
  }

  /** Goes on answering, but is no longer ready. Returns for how many seconds it should. */
  withdraw(): number {
    this.#serving = false;
    return this.#plan.config.shutdown_delay;
  }

  /** Takes no more queries, and answers those in flight. */
  async drain(): Promise<void> {
    this.#serving = false;
    await this.#pool.each((worker) => worker.drain());
  }

  async stop(): Promise<void> {
    this.#anchors?.suspend();
    await this.#close();
    await this.#cacheFile?.save();
  }

  async #close(): Promise<void> {
    clearInterval(this.#maintenance);
    await this.#refresher.close();
    this.#httpLimiter?.close();
    this.#httpLimiter = undefined;
    this.#admin?.close();
    this.#fleet?.close();
    await this.#pool.each((worker) => worker.stop());
    await this.#xdp?.detach();
    this.#ports.close();
    await this.#zones.close();
    await this.#logs.close();
  }

  async #start(succeeding: boolean): Promise<void> {
    const { config, zones, user } = this.#plan;
    const { clock, log } = this;
    this.#httpLimiter = HttpConnectionLimiter.start(() => httpQuotas(this.#plan.config), log);
    if (config.admin !== undefined)
      this.#admin = (await import("../../admin/server.ts")).startAdmin(this.#control(), succeeding);
    if (config.xdp.interfaces.length > 0) {
      const { XdpInterfaces } = await import("../../listeners/xdp/interfaces.ts");
      this.#xdp = new XdpInterfaces(config.xdp.interfaces, {
        listening: () => this.#ports.udpEndpoints,
        tellWorkers: () => this.#pool.each((worker) => worker.updateListeners()),
        log,
      });
      await this.#xdp.attach();
    }
    if (user !== undefined && bindsLate(config)) becomeUserWhoBinds(user);
    if (user !== undefined && !listenAddressesOf(config).some(bindsAsRoot)) becomeUser(user);
    await Promise.all([this.#cacheFile?.restore(config.cache_exclude), this.#zones.configure(zones)]);
    if (config.redis !== undefined) {
      const { Fleet } = await import("../../fleet/fleet.ts");
      this.#fleet = new Fleet({
        plan: () => this.#plan,
        store: this.#store,
        flushValidation: (domain) => this.#flushValidation(domain),
        zones: this.#zones,
        pauses: this.#decisions.pauses,
        overrides: this.#decisions.overrides,
        clock,
        log,
      });
    }
    this.#maintenance = setInterval(() => this.#maintain(), MAINTENANCE_MS);
    await this.#pool.start(succeeding);
    if (user !== undefined && config.state_dir !== undefined) giveStateTo(config.state_dir, user);
    if (user !== undefined) becomeUser(user);
    // Last, so that the files belong to the user who must rotate them. Lines wait in memory until then.
    await this.#logs.configure(config);
    this.#logs.label(this.#devices.directory);
    // What was inherited may not be in the file yet.
    this.#decisions.save();
    this.#serving = true;
    this.#started.resolve();
    this.#refresher.maintain();
  }

  #setup(): WorkerSetup {
    return {
      plan: this.#plan,
      shared: this.#shared,
      zones: directoryOf(this.#zones.current()),
      devices: this.#devices.view,
      ...this.#decisions.current,
    };
  }

  #anchorTracker(directory: string): AnchorTracker {
    return new AnchorTracker(directory, {
      plan: () => this.#loaded,
      fetchKeys: async (zone, avoid) => this.workers.find((worker) => worker.listening)?.fetchKeys(zone, avoid),
      publish: () => this.#reloader.reapply(),
      clock: this.clock,
      log: this.log,
    });
  }

  #mainCalls(): MainCalls {
    return {
      log: this.log.write,
      update: (request) => this.#started.promise.then(() => (this.#fleet ?? this.#zones).update(request)),
      traceDevice: (client) => this.#devices.trace(client),
      share: (entries) => this.#fleet?.share(entries),
    };
  }

  #control(): Control {
    const status = (): ServiceStatus => ({
      ...this.#pool.status,
      ...this.#reloader.tally,
      lastReloadWorked: this.#reloader.lastWorked,
      droppedLogLines: this.#logs.dropped + droppedConsoleLines(),
      redisUp: this.#fleet?.up,
      serving: this.#serving,
    });
    return {
      policy: () => this.#plan,
      health: () => this.#shared.health,
      status,
      devices: () => this.#devices.directory,
      tops: () => this.#pool.tops(),
      recent: () => this.#shared.recent,
      reload: () => this.reload(),
      downloads: () => this.#refresher.downloads,
      listDates: () => this.#plan.listDates,
      blocks: () => blockTotals(this.#shared.blocks),
      certificates: () => this.#plan.certificates,
      explain: async (question, asker) => {
        const { explain, fromCache } = await import("./explain.ts");
        return explain(this.#setup(), question, asker, fromCache(this.#store, this.clock));
      },
      flushValidation: (domain) => this.#flushValidation(domain),
      flushFleet: (domain) => this.#fleet?.flush(domain),
      pauses: this.#decisions.pauses,
      overrides: this.#decisions.overrides,
      areDecisionsSaved: () => this.#decisions.isSaved,
      counters: this.counters,
      store: this.#store,
      clock: this.clock,
      log: this.log,
    };
  }

  #flushValidation(domain: Name): void {
    flushLinks(new CacheStore(this.#shared.links, MAIN_THREAD), domain);
    new Flushes(this.#shared.flushes).announce();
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
    if (arrived.length > 0) await this.#pool.each((worker) => worker.updateListeners());
    for (const listener of arrived) this.log.notice(`${listener} has its certificate, and waits no longer`);
    const { cache_exclude } = plan.config;
    if (!Bun.deepEquals(cache_exclude, previous.config.cache_exclude)) flushDomains(this.#store, cache_exclude);
    // A minor collection would leave the old lists. This thread answers no query, so it can afford a full one.
    // It waits until the callers have let go of the old plan.
    setImmediate(() => reclaimAfterReload(0, { fully: true }));
  }

  async #switchTo(loaded: Plan): Promise<void> {
    const plan = this.#anchors?.applyTo(loaded) ?? loaded;
    await this.#logs.configure(plan.config);
    await this.#zones.configure(plan.zones);
    const recent = recentFor(plan.config, this.#shared.recent);
    const blocks = blocksFor(plan, this.#shared.blocks);
    this.#shared = { ...this.#shared, recent, blocks, health: healthFor(plan, this.#plan, this.#shared.health) };
    [this.#loaded, this.#plan] = [loaded, plan];
    this.#devices.configure(plan);
    this.#logs.label(this.#devices.directory);
    this.log.least = plan.config.log_level;
    await this.#pool.each((worker) => worker.reconfigure());
  }

  #maintain(): void {
    this.clock.maintain();
    this.#httpLimiter?.count();
    this.#pool.maintain();
    this.#xdp?.maintain();
    this.#cacheFile?.maintain();
    if (this.#serving) this.#anchors?.maintain();
    this.#decisions.expire();
    this.#expiries.maintain(this.#plan);
    this.#devices.maintain();
    this.#reloader.watch();
    if (this.#serving) this.#refresher.maintain();
    this.#fleet?.maintain();
  }
}
