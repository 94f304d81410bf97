import type { Config } from "../config/schema.ts";
import type { Log } from "../observe/log.ts";
import { failure } from "../query/replies.ts";
import type { Asker, Upstreams } from "../query/resolver.ts";
import type { Clock } from "../system/clock.ts";
import type { Deadlines } from "../system/deadlines.ts";
import { ErrorCode } from "../wire/edns.ts";
import { ROOT, sameName } from "../wire/name.ts";
import { createLookup } from "./bootstrap.ts";
import { transportFor } from "./connect.ts";
import { inTurn } from "./in-turn.ts";
import { LoopDetector } from "./loops.ts";
import { Health } from "./pool/health.ts";
import { Pool, type PoolNeeds } from "./pool/pool.ts";
import { Prober } from "./pool/prober.ts";
import { SignatureProbe } from "./pool/signature-probe.ts";
import { strategyFor } from "./pool/strategy.ts";
import type { Upstream } from "./pool/upstream.ts";
import { ResolvConfPool } from "./resolv-conf.ts";
import { defaultNames, type Routing, type ForwardingStep } from "./routes.ts";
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
  deadlines: Deadlines;
  clock: Clock;
  log: Log;
}

/** One worker's upstreams. It owns their connections, and sends each miss to the set that its key names. */
export class Forwarder implements Upstreams {
  readonly signatures: SignatureProbe;
  readonly #upstreams = new Map<string, Upstream>();
  readonly #sets = new Map<number, Upstreams>();
  readonly #lookup: HostLookup;
  readonly #loops: LoopDetector;
  readonly #ownProber: Prober;
  readonly #sharedProber: Prober | undefined;

  constructor(private readonly parts: ForwarderParts) {
    const { config, routing, probes, secret, clock, log } = parts;
    this.#lookup = createLookup(config, clock, log);
    this.#loops = new LoopDetector(secret, log);
    this.signatures = new SignatureProbe(config.timeout, clock, log);
    this.#ownProber = new Prober({ settings: config, loops: this.#loops, signatures: this.signatures, clock, log });
    this.#sharedProber = probes ? this.#ownProber : undefined;
    const validatesRoot = config.dnssec.validate && !config.dnssec.insecure.some((name) => sameName(name, ROOT));
    for (const [id, steps] of routing.sets) {
      const meta = id === routing.defaultSet ? config.query_meta : [];
      const signatures = validatesRoot && routing.generalSets.has(id) ? this.signatures : undefined;
      const pools = steps.map((step) => this.#stepFor(step, { meta, signatures }));
      this.#sets.set(id, inTurn(pools, clock));
      if (config.lb_strategy === "ordered") for (const step of steps) this.#watchOrder(step);
    }
  }

  ask(asker: Asker, deadline: number): void {
    const { query } = asker;
    const set = this.#sets.get(query.key.upstreamSet);
    if (set === undefined) asker.settle(failure(query, NO_ROUTE));
    else if (this.#loops.cameBack(query)) asker.settle(failure(query, LOOP));
    else set.ask(asker, deadline);
  }

  maintain(): void {
    for (const { transport } of this.#upstreams.values()) transport.maintain();
    this.#ownProber.maintain();
  }

  close(): void {
    this.#ownProber.close();
    for (const { transport } of this.#upstreams.values()) transport.close();
  }

  #stepFor(step: ForwardingStep, needs: PoolNeeds): Upstreams {
    const { routing, log } = this.parts;
    if (Array.isArray(step))
      return this.#poolOf(
        step.flatMap((name) => routing.servers.get(name) ?? []),
        needs,
      );
    return new ResolvConfPool(step.resolvConf, (servers) => this.#poolOf(servers, needs), log);
  }

  #watchOrder(step: ForwardingStep): void {
    if (Array.isArray(step)) this.#sharedProber?.watchOrder(step.flatMap((name) => this.#upstreams.get(name) ?? []));
  }

  #poolOf(servers: Server[], needs: PoolNeeds): Pool {
    const { config, deadlines, log } = this.parts;
    const upstreams = servers.map((server) => this.#upstreams.get(server.name) ?? this.#connect(server));
    for (const upstream of upstreams) needs.signatures?.watch(upstream);
    return new Pool(upstreams, strategyFor(config), needs, deadlines, log);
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
