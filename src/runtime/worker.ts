/** What one worker runs. Its listeners and their connections last; the engine behind them can be replaced. */
import type { Listener, ListenerContext } from "../listeners/listener.ts";
import { Connections, listenTcp } from "../listeners/tcp.ts";
import { UdpListener } from "../listeners/udp.ts";
import { Log } from "../observe/log.ts";
import { Clock } from "../system/clock.ts";
import { descriptorLimit } from "../system/libc.ts";
import { Pulse } from "../system/pulse.ts";
import type { ZoneData } from "../zones/zone-data.ts";
import type { Calls } from "./calls.ts";
import { buildEngine, capacityOf, type Engine } from "./engine.ts";
import type { MainCalls, WorkerSetup } from "./messages.ts";
import type { BoundSocket } from "./ports.ts";

/** Of the descriptors that the process may open. The rest are for upstreams. */
const CLIENT_SHARE = 0.5;
const MAINTENANCE_MS = 200;

export class ServingWorker {
  readonly #listeners = new Map<string, Listener>();
  readonly #connections = new Connections();
  readonly #context: ListenerContext;
  readonly #pulse: Pulse;
  #engine: Engine;

  static async start(number: number, setup: WorkerSetup, main: Calls<MainCalls>): Promise<ServingWorker> {
    const log = new Log((level, message) => main.tell("log", level, message), setup.plan.config.log_level);
    const build = (next: WorkerSetup, previous?: Engine): Promise<Engine> =>
      buildEngine(next, { number, submitUpdate: (request) => main.ask("update", request), log, previous });
    return new ServingWorker(number, setup, await build(setup), build, log);
  }

  private constructor(
    number: number,
    { shared }: WorkerSetup,
    engine: Engine,
    private readonly build: (setup: WorkerSetup, previous: Engine) => Promise<Engine>,
    log: Log,
  ) {
    this.#engine = engine;
    this.#context = { pipeline: engine.pipeline, clock: new Clock(shared.clock), log };
    this.#pulse = new Pulse(shared.pulses[number - 1]);
    this.#apply(engine);
    setInterval(() => this.#maintain(), MAINTENANCE_MS);
    setImmediate(() => this.#maintain());
  }

  /** Queries in flight finish on the engine that they began on. */
  async reconfigure(setup: WorkerSetup): Promise<void> {
    const { forwarder, plan } = this.#engine;
    this.#apply(await this.build(setup, this.#engine));
    if (forwarder !== this.#engine.forwarder) setTimeout(() => forwarder.close(), plan.config.timeout);
    // The old lists are freed only once every thread has collected its handle on them.
    setImmediate(() => Bun.gc(false));
  }

  setZone(zone: ZoneData): void {
    this.#engine.zones.set(zone);
  }

  /** Listens on exactly these sockets from now on. */
  async listen(sockets: BoundSocket[]): Promise<void> {
    for (const [id, listener] of this.#listeners) {
      if (sockets.some((socket) => socket.id === id)) continue;
      listener.close();
      this.#listeners.delete(id);
    }
    for (const socket of sockets) {
      if (!this.#listeners.has(socket.id)) this.#listeners.set(socket.id, await this.#open(socket));
    }
  }

  #apply(engine: Engine): void {
    const { config } = engine.plan;
    this.#engine = engine;
    this.#context.pipeline = engine.pipeline;
    this.#context.log.least = config.log_level;
    const descriptors = Math.floor((descriptorLimit() * CLIENT_SHARE) / config.workers);
    this.#connections.limit = Math.min(capacityOf(engine.plan), descriptors);
    this.#connections.idleMs = config.tcp_idle_timeout * 1000;
  }

  #open({ kind, fd }: BoundSocket): Listener | Promise<Listener> {
    if (kind === "udp") return UdpListener.open(fd, this.#engine.plan.config.udp_batching, this.#context);
    return listenTcp(fd, this.#connections, this.#context);
  }

  #maintain(): void {
    this.#pulse.beat();
    this.#engine.forwarder.maintain();
    this.#engine.prefetcher?.maintain();
    this.#connections.closeIdle(this.#context.clock.now());
  }
}
