/** What a scenario is, and how its servers take turns. */
import type { Panel } from "./chart.ts";
import type { Cores } from "./machine.ts";
import type { Server } from "./servers.ts";

export interface Settings {
  rounds: number;
  /** The length of each measured load. */
  seconds: number;
  cores: Cores;
  /** Other builds of the resolver, to measure beside this one. */
  binaries: { name: string; path: string }[];
}

export interface Series<Sample> {
  name: string;
  role: Server["role"];
  /** One for each round. */
  samples: Sample[];
}

/** `chart` is its part of what `--chart` draws. */
export type Scenario = (settings: Settings) => Promise<{ markdown: string; series: Series<unknown>[]; chart?: Panel }>;

/** Measures each server once a round, so that drift touches all alike. Each round starts one server further on. */
export async function interleave<Measured extends Pick<Server, "name" | "role">, Sample>(
  servers: Measured[],
  rounds: number,
  measure: (server: Measured) => Promise<Sample>,
): Promise<Series<Sample>[]> {
  const series = servers.map(({ name, role }): Series<Sample> => ({ name, role, samples: [] }));
  for (let round = 0; round < rounds; round++) {
    for (let turn = 0; turn < servers.length; turn++) {
      const index = (round + turn) % servers.length;
      const sample = await measure(servers[index]).catch((cause: Error) => {
        throw new Error(`measuring ${servers[index].name}: ${cause.message}`, { cause });
      });
      series[index].samples.push(sample);
    }
  }
  return series;
}
