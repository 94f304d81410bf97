/** `lb_strategy`: which server is asked next, and when. */
import type { Config } from "../../config/schema.ts";
import type { Upstream } from "./upstream.ts";

type Choice = (candidates: Upstream[]) => Upstream;

export interface Strategy {
  /** Chooses among candidates, of which there is at least one. They come in the configuration's order. */
  choose: Choice;
  /** How many are asked at once. */
  width: number;
  /** Present if a server that is later than usual is to be backed up at once. */
  hedges?: HedgeBudget;
}

/** A stall hits the queries in flight together, so some hedges can be saved up. */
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
  const rtt = config.lb_estimator
    ? (upstream: Upstream): number => upstream.health.rtt
    : (upstream: Upstream): number => upstream.health.probeRtt;
  const fastest: Choice = (candidates) => candidates.reduce((best, each) => (rtt(each) < rtt(best) ? each : best));
  const amongFastest = (count: (total: number) => number): Choice => {
    return (candidates) => anyOf(candidates.toSorted((a, b) => rtt(a) - rtt(b)).slice(0, count(candidates.length)));
  };

  switch (config.lb_strategy) {
    case "hedge":
      return { choose: fastest, width: 1, hedges: new HedgeBudget(config.lb_hedge_percent / 100) };
    case "race":
      return { choose: fastest, width: config.lb_race_size };
    case "ordered":
      return { choose: (candidates) => candidates[0], width: 1 };
    case "wp2":
      return { choose: betterOfTwo, width: 1 };
    case "random":
      return { choose: anyOf, width: 1 };
    case "first":
    case "fastest":
      return { choose: fastest, width: 1 };
    case "ph":
      return { choose: amongFastest((total) => Math.ceil(total / 2)), width: 1 };
    default:
      return { choose: amongFastest(() => Number(config.lb_strategy.slice("p".length))), width: 1 };
  }
}

function below(limit: number): number {
  return Math.floor(Math.random() * limit);
}

function anyOf(candidates: Upstream[]): Upstream {
  return candidates[below(candidates.length)];
}

function betterOfTwo(candidates: Upstream[]): Upstream {
  const first = below(candidates.length);
  const a = candidates[first];
  const b = candidates[(first + 1 + below(candidates.length - 1)) % candidates.length];
  return a.health.score >= b.health.score ? a : b;
}
