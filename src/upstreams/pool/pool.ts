import type { Log } from "../../observe/log.ts";
import type { Asker, Upstreams } from "../../query/resolver.ts";
import type { Deadlines } from "../../system/deadlines.ts";
import { Attempts } from "./attempts.ts";
import type { SignatureProbe } from "./signature-probe.ts";
import type { Strategy } from "./strategy.ts";
import { isHealthy, type Upstream } from "./upstream.ts";

/** A ranking holds for this long for each server in it, so that a query's share of the sorting does not grow. */
const RANKING_MS_PER_SERVER = 0.2;
/** Queries that come this close together go to one server, and so leave in one system call. */
const RUN_MS = 0.25;

/** What the queries of one set need. */
export interface PoolNeeds {
  /** The `query_meta` that its servers get. */
  meta: string[];
  /** Present if its answers are validated from the root. */
  signatures: SignatureProbe | undefined;
}

/** A set of servers that can stand in for one another. */
export class Pool implements Upstreams {
  #usable: Upstream[];
  #healthy: Upstream[] = [];
  #rankedUntil = -Infinity;
  #first: Upstream | undefined;
  #firstUntil = -Infinity;

  constructor(
    private readonly upstreams: Upstream[],
    readonly strategy: Strategy,
    readonly needs: PoolNeeds,
    readonly deadlines: Deadlines,
    readonly log: Log,
  ) {
    this.#usable = upstreams;
  }

  ask(asker: Asker, deadline: number): void {
    const now = this.deadlines.clock.now();
    new Attempts(this, asker, deadline, now).start(now);
  }

  get size(): number {
    return this.#usable.length;
  }

  get healthyCount(): number {
    return this.#healthy.length;
  }

  /** The server to ask first: a healthy one, if there is any. */
  first(now: number): Upstream | undefined {
    if (now < this.#firstUntil || this.size === 0) return this.#first;
    const ranked = this.ranked(now);
    this.#firstUntil = this.upstreams.length === 1 ? Infinity : now + RUN_MS;
    return (this.#first = this.strategy.choose(this.#healthy.length > 0 ? this.#healthy : ranked));
  }

  /** The servers, in the strategy's order. Those that strip signatures are left out while any other is up. */
  ranked(now: number): Upstream[] {
    if (now < this.#rankedUntil) return this.#usable;
    this.#rankedUntil = now + RANKING_MS_PER_SERVER * this.upstreams.length;
    const { rank } = this.strategy;
    if (rank !== undefined) this.upstreams.sort((a, b) => rank(a) - rank(b));
    const signing = this.needs.signatures ? this.upstreams.filter(({ health }) => !health.strips) : this.upstreams;
    this.#usable = signing.some(isHealthy) ? signing : this.upstreams;
    this.#healthy = this.#usable.filter(isHealthy);
    return this.#usable;
  }
}
