import type { Log } from "../../observe/log.ts";
import type { Asker, Upstreams } from "../../query/resolver.ts";
import type { Deadlines } from "../../system/deadlines.ts";
import { Attempts } from "./attempts.ts";
import type { Strategy } from "./strategy.ts";
import { isHealthy, type Upstream } from "./upstream.ts";

/** A ranking holds for this long for each server in it, so that a query's share of the sorting does not grow. */
const RANKING_MS_PER_SERVER = 0.2;
/** Queries that come this close together go to one server, and so leave in one system call. */
const RUN_MS = 0.25;

/** A set of servers that can stand in for one another. */
export class Pool implements Upstreams {
  #healthy: Upstream[] = [];
  #rankedUntil = -Infinity;
  #first: Upstream | undefined;
  #firstUntil = -Infinity;

  /** `meta` is the `query_meta` that these servers get. */
  constructor(
    private readonly upstreams: Upstream[],
    readonly strategy: Strategy,
    readonly meta: string[],
    readonly deadlines: Deadlines,
    readonly log: Log,
  ) {}

  ask(asker: Asker, deadline: number): void {
    const now = this.deadlines.clock.now();
    new Attempts(this, asker, deadline, now).start(now);
  }

  get size(): number {
    return this.upstreams.length;
  }

  get healthyCount(): number {
    return this.#healthy.length;
  }

  /** The server to ask first: a healthy one, if there is any. */
  first(now: number): Upstream | undefined {
    if (now < this.#firstUntil || this.size === 0) return this.#first;
    const ranked = this.ranked(now);
    this.#firstUntil = this.size === 1 ? Infinity : now + RUN_MS;
    return (this.#first = this.strategy.choose(this.#healthy.length > 0 ? this.#healthy : ranked));
  }

  /** All the servers, in the strategy's order. */
  ranked(now: number): Upstream[] {
    if (now < this.#rankedUntil) return this.upstreams;
    this.#rankedUntil = now + RANKING_MS_PER_SERVER * this.size;
    const { rank } = this.strategy;
    if (rank !== undefined) this.upstreams.sort((a, b) => rank(a) - rank(b));
    this.#healthy = this.upstreams.filter(isHealthy);
    return this.upstreams;
  }
}
