/** What one worker runs: its listeners, its pipeline and its own connections to the upstreams. */
import { Prefetcher } from "../cache/prefetch.ts";
import type { Listener, ListenerContext } from "../listeners/listener.ts";
import { Connections, listenTcp } from "../listeners/tcp.ts";
import { UdpListener } from "../listeners/udp.ts";
import { Counters } from "../observe/counters.ts";
import type { Log } from "../observe/log.ts";
import { Pipeline } from "../pipeline/pipeline.ts";
import { buildStages } from "../pipeline/stages.ts";
import { Clock } from "../system/clock.ts";
import { descriptorLimit } from "../system/libc.ts";
import { Forwarder } from "../upstreams/forwarder.ts";
import type { WorkerSetup } from "./messages.ts";
import type { BoundSocket } from "./ports.ts";
import { cachePartsOf } from "./shared.ts";

/** Of the descriptors that the process may open. The rest are for upstreams. */
const CLIENT_SHARE = 0.5;
const MAINTENANCE_MS = 200;
/** The worker that does the jobs that one can do for all. */
const FIRST_WORKER = 1;

export class ServingWorker {
  readonly #listeners = new Map<string, Listener>();
  readonly #context: ListenerContext;
  readonly #connections: Connections;
  readonly #forwarder: Forwarder;
  readonly #prefetcher: Prefetcher | undefined;
  readonly #batching: boolean;

  constructor({ number, plan, shared }: WorkerSetup, log: Log) {
    const { config, routing } = plan;
    const clock = new Clock(shared.clock);
    const capacity = Math.ceil(config.max_clients / config.workers);
    const isFirst = number === FIRST_WORKER;
    const cache = cachePartsOf(shared, number, clock);
    const secret = shared.cache.seed.join();
    this.#forwarder = new Forwarder({ config, routing, health: shared.health, probes: isFirst, secret, clock, log });
    const { resolver, fetch } = buildStages(plan, { ...cache, capacity, upstreams: this.#forwarder, clock, log });
    const prefetches = isFirst && config.cache && config.cache_prefetch;
    this.#prefetcher = prefetches ? new Prefetcher({ ...cache, settings: config, fetch, clock }) : undefined;
    this.#context = { pipeline: new Pipeline(plan, resolver, new Counters(shared.counters, number), log), clock, log };
    this.#connections = new Connections(
      Math.min(capacity, Math.floor((descriptorLimit() * CLIENT_SHARE) / config.workers)),
      config.tcp_idle_timeout * 1000,
    );
    this.#batching = config.udp_batching;

    setInterval(() => this.#maintain(), MAINTENANCE_MS);
    setImmediate(() => this.#maintain());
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

  #open({ kind, fd }: BoundSocket): Listener | Promise<Listener> {
    if (kind === "udp") return UdpListener.open(fd, this.#batching, this.#context);
    return listenTcp(fd, this.#connections, this.#context);
  }

  #maintain(): void {
    this.#forwarder.maintain();
    this.#prefetcher?.maintain();
    this.#connections.closeIdle(this.#context.clock.now());
  }
}
