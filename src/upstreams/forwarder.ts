import type { Config } from "../config/schema.ts";
import type { Log } from "../observe/log.ts";
import type { Answer } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import type { SlowResolver } from "../query/resolver.ts";
import type { Clock } from "../system/clock.ts";
import { createLookup } from "./bootstrap.ts";
import { transportFor } from "./connect.ts";
import { Health } from "./pool/health.ts";
import { Pool } from "./pool/pool.ts";
import { Prober } from "./pool/prober.ts";
import { strategyFor } from "./pool/strategy.ts";
import type { Upstream } from "./pool/upstream.ts";
import type { Server } from "./server.ts";

export interface ForwarderParts {
  config: Config;
  servers: Server[];
  /** Each server's `Health` memory, by name. */
  health: Map<string, SharedArrayBuffer>;
  /** Whether this is the worker that probes. */
  probes: boolean;
  clock: Clock;
  log: Log;
}

/** One worker's upstreams: it owns their connections and sends them the misses. */
export class Forwarder implements SlowResolver {
  readonly #upstreams: Upstream[];
  readonly #pool: Pool;
  readonly #prober: Prober | undefined;

  constructor({ config, servers, health, probes, clock, log }: ForwarderParts) {
    const lookup = createLookup(config, clock, log);
    this.#upstreams = servers.map((server) => ({
      server,
      health: new Health(health.get(server.name) ?? Health.allocate()),
      transport: transportFor(server.target, { name: server.name, settings: config, clock, log, lookup }),
    }));
    const strategy = strategyFor(config);
    this.#pool = new Pool({ upstreams: this.#upstreams, strategy, timeoutMs: config.timeout, clock, log });
    this.#prober = probes ? new Prober(this.#upstreams, config, clock, log) : undefined;
  }

  resolve(query: Query): Promise<Answer> {
    return this.#pool.resolve(query);
  }

  maintain(): void {
    for (const { transport } of this.#upstreams) transport.maintain();
    this.#prober?.maintain();
  }

  close(): void {
    this.#prober?.close();
    for (const { transport } of this.#upstreams) transport.close();
  }
}
