/** `lb_strategy`: which server is asked next, and when. */
import type { Config } from "../../config/schema.ts";
import type { Upstream } from "./upstream.ts";

type Choice = (candidates: Upstream[]) => Upstream;

export interface Strategy {
  /** What servers are sorted by, least first. Without it they stay in the configuration's order. */
  rank?: (upstream: Upstream) => number;
  /** Chooses among sorted candidates, of which there is at least one. */
  choose: Choice;
  /** How many are asked at once. */
  parallel: number;
  /** Present if a server that is later than usual is to be backed up at once. */
  hedges?: HedgeBudget;
}

/** A stall delays all queries in flight at once, so a burst of this many hedges is allowed. */
const MAX_SAVED_HEDGES = 32;

/** Each query earns a fraction of a hedge, so that a slow spell cannot multiply the load that caused it. */
class HedgeBudget {
  #saved = MAX_SAVED_HEDGES;

  constructor(private readonly perQuery: number) {}

  earn(): void {
    this.#saved = Math.min(MAX_SAVED_HEDGES, this.#saved + this.perQuery);
  }

  spend(): boolean {
    if (this.#saved < 1) return false;
    this.#saved--;
    return true;
  }
}

export function strategyFor(config: Config): Strategy {
  const rank = config.lb_estimator
    ? (upstream: Upstream): number => upstream.health.rtt
    : (upstream: Upstream): number => upstream.health.probeRtt;
  const first: Choice = (candidates) => candidates[0];

  switch (config.lb_strategy) {
    case "hedge":
      return { rank, choose: first, parallel: 1, hedges: new HedgeBudget(config.lb_hedge_percent / 100) };
    case "race":
      return { rank, choose: first, parallel: config.lb_race_size };
    case "ordered":
      return { choose: first, parallel: 1 };
    case "wp2":
      return { choose: betterOfTwo, parallel: 1 };
    case "random":
      return { choose: (candidates) => candidates[below(candidates.length)], parallel: 1 };
    case "first":
    case "fastest":
      return { rank, choose: first, parallel: 1 };
    case "ph":
      return { rank, choose: (candidates) => candidates[below(Math.ceil(candidates.length / 2))], parallel: 1 };
    default: {
      const count = Number(config.lb_strategy.slice("p".length));
      return { rank, choose: (candidates) => candidates[below(Math.min(count, candidates.length))], parallel: 1 };
    }
  }
}

function below(limit: number): number {
  return Math.floor(Math.random() * limit);
}

function betterOfTwo(candidates: Upstream[]): Upstream {
  const first = below(candidates.length);
  const a = candidates[first];
  const b = candidates[(first + 1 + below(candidates.length - 1)) % candidates.length];
  return a.health.score >= b.health.score ? a : b;
}
