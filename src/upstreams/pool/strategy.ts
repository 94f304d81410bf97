/** `lb_strategy`: which server is asked next. */
import type { Config } from "../../config/schema.ts";
import type { Upstream } from "./upstream.ts";

/** Chooses among candidates, of which there is at least one. */
export type Strategy = (candidates: Upstream[]) => Upstream;

export function strategyFor(config: Pick<Config, "lb_strategy" | "lb_estimator">): Strategy {
  const rtt = config.lb_estimator
    ? (upstream: Upstream): number => upstream.health.rtt
    : (upstream: Upstream): number => upstream.health.probeRtt;
  const amongFastest = (count: (total: number) => number): Strategy => {
    return (candidates) => anyOf(candidates.toSorted((a, b) => rtt(a) - rtt(b)).slice(0, count(candidates.length)));
  };

  switch (config.lb_strategy) {
    case "wp2":
      return betterOfTwo;
    case "random":
      return anyOf;
    case "first":
    case "fastest":
      return amongFastest(() => 1);
    case "ph":
      return amongFastest((total) => Math.ceil(total / 2));
    default:
      return amongFastest(() => Number(config.lb_strategy.slice("p".length)));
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
