import type { ReloadOutcome } from "../../admin/control.ts";
import { HttpConnectionLimiter } from "../../listeners/https/connection-limiter.ts";
import type { Log } from "../../observe/log.ts";
import type { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { ExpiryWatch } from "../../zones/signed/expiry.ts";
import { httpQuotas } from "../common/descriptor-limits.ts";
import { bindsAsRoot, bindsLate, listenAddressesOf, nameOf } from "../common/listen-addresses.ts";
import { Components } from "./components.ts";
import { controlOf } from "./control.ts";
import { type HandoverState, type Inheritance, NOTHING_INHERITED } from "./inherit.ts";
import type { Plan } from "./plan/plan.ts";
import { becomeUser, becomeUserKeepingBind } from "./privileges.ts";
import { giveStateTo } from "./state.ts";

const MAINTENANCE_MS = 1000;

/** Starts, hands over and stops the resolver. It runs on the main thread, which answers no query. */
export class Service {
  readonly #expiries: ExpiryWatch;
  #admin: { close(): void } | undefined;
  #httpLimiter: HttpConnectionLimiter | undefined;
  #maintenance: Timer | undefined;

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
    const service = new Service(new Components(plan, inheritance, clock, log));
    try {
      await service.#start(inheritance.predecessor !== undefined);
    } catch (error) {
      // It saves nothing: its cache may be empty, and the snapshot may be that of a resolver that is running.
      await service.#close();
      throw error;
    }
    log.notice(`listening on ${service.parts.ports.names.join(", ")}`);
    return service;
  }

  private constructor(readonly parts: Components) {
    this.#expiries = new ExpiryWatch(parts.clock, parts.log);
  }

  /** Resolves once every worker uses the new configuration, or it has been rejected. */
  reload(): Promise<ReloadOutcome> {
    return this.parts.reloader.reload();
  }

  /** Lets `succeed` start another resolver on these sockets. It settles only if that one fails. */
  async handOver(succeed: (state: HandoverState) => Promise<void>): Promise<void> {
    const { parts } = this;
    const lost = parts.plan.user && listenAddressesOf(parts.plan.config).find(bindsAsRoot);
    if (lost) throw new Error(`under user_name, a new process could not bind ${nameOf(lost)}; restart instead`);
    if (parts.plan.user && parts.xdp)
      throw new Error("under user_name, a new process could not set up XDP; restart instead");
    if (!parts.serving) throw new Error("the resolver is stopping");
    parts.serving = false;
    parts.anchors?.suspend();
    const passOn = async (image: HandoverState["image"]): Promise<void> => {
      await parts.cacheFile?.save();
      // An interface takes only one XDP program. The sockets serve it until the successor has attached its own.
      await parts.xdp?.detach();
      const { pauses, text } = parts.decisions;
      await succeed({ sockets: parts.ports.sockets, pauses: pauses.current, decisions: text, image }).finally(() =>
        parts.xdp?.attach().catch((error: unknown) => parts.log.error(messageOf(error))),
      );
    };
    await parts.zones.handOver(passOn).finally(() => {
      parts.serving = true;
      parts.anchors?.resume();
    });
  }

  /** Goes on answering, but is no longer ready. Returns `shutdown_delay`. */
  withdraw(): number {
    this.parts.serving = false;
    return this.parts.plan.config.shutdown_delay;
  }

  /** Takes no more queries, and answers those in flight. */
  async drain(): Promise<void> {
    this.parts.serving = false;
    await this.parts.pool.each((worker) => worker.drain());
  }

  async stop(): Promise<void> {
    this.parts.anchors?.suspend();
    await this.#close();
    await this.parts.cacheFile?.save();
  }

  async #close(): Promise<void> {
    const { parts } = this;
    clearInterval(this.#maintenance);
    await parts.refresher.close();
    this.#httpLimiter?.close();
    this.#httpLimiter = undefined;
    this.#admin?.close();
    parts.fleet?.close();
    await parts.pool.each((worker) => worker.stop());
    await parts.xdp?.detach();
    parts.ports.close();
    await parts.zones.close();
    await parts.logs.close();
  }

  async #start(isSuccessor: boolean): Promise<void> {
    const { parts } = this;
    const { clock, log } = parts;
    const { config, zones, user } = parts.plan;
    this.#httpLimiter = HttpConnectionLimiter.start(() => httpQuotas(parts.plan.config), log);
    if (config.admin !== undefined)
      this.#admin = (await import("../../admin/server.ts")).startAdmin(controlOf(parts), isSuccessor);
    if (config.xdp.interfaces.length > 0) {
      const { XdpInterfaces } = await import("../../listeners/xdp/interfaces.ts");
      parts.xdp = new XdpInterfaces(config.xdp.interfaces, {
        listening: () => parts.ports.udpEndpoints,
        tellWorkers: () => parts.pool.each((worker) => worker.updateListeners()),
        log,
      });
      await parts.xdp.attach();
    }
    if (user !== undefined && bindsLate(config)) becomeUserKeepingBind(user);
    if (user !== undefined && !listenAddressesOf(config).some(bindsAsRoot)) becomeUser(user);
    await Promise.all([parts.cacheFile?.restore(config.cache_exclude), parts.zones.configure(zones)]);
    if (config.redis !== undefined) {
      const { Fleet } = await import("../../fleet/fleet.ts");
      parts.fleet = new Fleet({
        plan: () => parts.plan,
        store: parts.store,
        flushValidation: (domain) => parts.flushValidation(domain),
        zones: parts.zones,
        pauses: parts.decisions.pauses,
        overrides: parts.decisions.overrides,
        clock,
        log,
      });
    }
    this.#maintenance = setInterval(() => this.#maintain(), MAINTENANCE_MS);
    await parts.pool.start(isSuccessor);
    if (user !== undefined && config.state_dir !== undefined) giveStateTo(config.state_dir, user);
    if (user !== undefined) becomeUser(user);
    // Logs open last, so that their files belong to the user who must rotate them. Lines wait in memory until then.
    await parts.logs.configure(config);
    parts.logs.label(parts.devices.directory);
    // What was inherited may not be in the file yet.
    parts.decisions.save();
    parts.serving = true;
    parts.started.resolve();
    parts.refresher.maintain();
  }

  #maintain(): void {
    const { parts } = this;
    parts.clock.maintain();
    this.#httpLimiter?.count();
    parts.pool.maintain();
    parts.xdp?.maintain();
    parts.cacheFile?.maintain();
    if (parts.serving) parts.anchors?.maintain();
    parts.decisions.expire();
    this.#expiries.maintain(parts.plan);
    parts.devices.maintain();
    parts.reloader.watch();
    if (parts.serving) parts.refresher.maintain();
    parts.fleet?.maintain();
  }
}
