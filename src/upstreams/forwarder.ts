import type { Config } from "../config/schema.ts";
import type { Log } from "../observe/log.ts";
import { type Answer, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { failure } from "../query/replies.ts";
import type { SlowResolver } from "../query/resolver.ts";
import type { Clock } from "../system/clock.ts";
import { ErrorCode } from "../wire/edns.ts";
import { Rcode, rcodeOf } from "../wire/header.ts";
import { createLookup } from "./bootstrap.ts";
import { transportFor } from "./connect.ts";
import { LoopDetector } from "./loops.ts";
import { outgoingQuery } from "./outgoing.ts";
import type { Errand } from "./pool/attempts.ts";
import { Health } from "./pool/health.ts";
import { Pool } from "./pool/pool.ts";
import { Prober } from "./pool/prober.ts";
import { strategyFor } from "./pool/strategy.ts";
import type { Upstream } from "./pool/upstream.ts";
import { ResolvConfPool } from "./resolv-conf.ts";
import { defaultNames, type Routing, type Step } from "./routes.ts";
import type { Server } from "./server.ts";
import type { HostLookup } from "./transport.ts";

const LOOP = { code: ErrorCode.Other, text: "forwarding loop" };
const NO_ROUTE = { code: ErrorCode.NoReachableAuthority, text: "no upstream is configured for this" };

export interface ForwarderParts {
  config: Config;
  routing: Routing;
  /** Each server's `Health` memory, by name. */
  health: Map<string, SharedArrayBuffer>;
  /** Whether this is the worker that probes. */
  probes: boolean;
  /** Random, and the same in all workers. */
  secret: string;
  clock: Clock;
  log: Log;
}

/** One worker's upstreams. It owns their connections, and sends each miss to the set that its key names. */
export class Forwarder implements SlowResolver {
  readonly #upstreams = new Map<string, Upstream>();
  readonly #sets = new Map<number, (Pool | ResolvConfPool)[]>();
  readonly #lookup: HostLookup;
  readonly #loops: LoopDetector;
  readonly #ownProber: Prober;
  readonly #sharedProber: Prober | undefined;

  constructor(private readonly parts: ForwarderParts) {
    const { config, routing, probes, secret, clock, log } = parts;
    this.#lookup = createLookup(config, clock, log);
    this.#loops = new LoopDetector(secret, log);
    this.#ownProber = new Prober({ settings: config, loops: this.#loops, clock, log });
    this.#sharedProber = probes ? this.#ownProber : undefined;
    for (const [id, steps] of routing.sets) {
      this.#sets.set(
        id,
        steps.map((step) => this.#stepFor(step)),
      );
    }
  }

  resolve(query: Query): Promise<Answer> {
    const steps = this.#sets.get(query.key.upstreamSet);
    if (steps === undefined) return Promise.resolve(failure(query, NO_ROUTE));
    if (this.#loops.cameBack(query)) return Promise.resolve(failure(query, LOOP));
    const wire = outgoingQuery(
      query,
      query.key.upstreamSet === this.parts.routing.defaultSet ? this.parts.config.query_meta : [],
    );
    const errand = { query, wire, deadline: query.keptAt + this.parts.config.timeout };
    return steps.length === 1 ? steps[0].ask(errand) : askInTurn(steps, errand);
  }

  maintain(): void {
    for (const { transport } of this.#upstreams.values()) transport.maintain();
    this.#ownProber.maintain();
  }

  close(): void {
    this.#ownProber.close();
    for (const { transport } of this.#upstreams.values()) transport.close();
  }

  #stepFor(step: Step): Pool | ResolvConfPool {
    const { routing, log } = this.parts;
    if (Array.isArray(step)) return this.#poolOf(step.flatMap((name) => routing.servers.get(name) ?? []));
    return new ResolvConfPool(step.resolvConf, (servers) => this.#poolOf(servers), log);
  }

  #poolOf(servers: Server[]): Pool {
    const { config, clock, log } = this.parts;
    const upstreams = servers.map((server) => this.#upstreams.get(server.name) ?? this.#connect(server));
    return new Pool({ upstreams, strategy: strategyFor(config), clock, log });
  }

  #connect(server: Server): Upstream {
    const { config: settings, routing, health, clock, log } = this.parts;
    const { name, target } = server;
    const transport = transportFor(target, { name, settings, clock, log, lookup: this.#lookup });
    const upstream = { server, transport, health: new Health(health.get(name) ?? Health.allocate()) };
    this.#upstreams.set(name, upstream);
    this.#loops.watch(server);
    const routinely = defaultNames(routing).includes(name);
    // A server from a resolv.conf has no shared record, so each worker must probe it for itself.
    (health.has(name) ? this.#sharedProber : this.#ownProber)?.watch({ upstream, routinely });
    return upstream;
  }
}

/** A failure or NXDOMAIN moves on to the next step. Each gets an even share of the time that is left. */
async function askInTurn([step, ...later]: (Pool | ResolvConfPool)[], errand: Errand): Promise<Answer> {
  const now = performance.now();
  const answer = await step.ask({ ...errand, deadline: now + (errand.deadline - now) / (later.length + 1) });
  const failed = answer.source === Source.Failed;
  if (later.length === 0 || (!failed && rcodeOf(answer.bytes) !== Rcode.NxDomain)) return answer;
  const next = await askInTurn(later, errand);
  return next.source === Source.Failed && !failed ? answer : next;
}
