/** Cache misses through upstreams that sometimes stall: each strategy's slowest answers, and the traffic it spends. */
import type { Member } from "../harness/group.ts";
import { pace, type Latency } from "../harness/load.ts";
import { toolPath } from "../harness/processes.ts";
import { comparison, type Column } from "../harness/report.ts";
import { interleave, type Scenario } from "../harness/rounds.ts";
import { queriesSeenBy, type Running, start } from "../harness/running.ts";
import { dnsdist, resolver, type Server } from "../harness/servers.ts";

const SEEDS = [1, 2, 3, 4];
const USUAL_MS = 4;
const STALL_MS = 200;
const STALL_PERCENT = 4;

const RATE = 1000;
/** Unmeasured, for every server alike: it learns its upstreams' latencies. */
const WARMING_SECONDS = 0.5;

const STRATEGIES = ["wp2", "first", "p2", "ph", "random", "ordered", "hedge", "race"];
const SERVERS = [
  ...STRATEGIES.map((strategy) => resolver(strategy, `lb_strategy = '${strategy}'`)),
  dnsdist("dnsdist, leastOutstanding", "setServerPolicy(leastOutstanding)"),
];

interface Misses extends Latency {
  upstreamQueries: number;
}

const COLUMNS: Column<Misses>[] = [
  { title: "p50 ms", of: ({ p50 }) => p50 / 1000, decimals: 1, kind: "lower is better" },
  { title: "p99 ms", of: ({ p99 }) => p99 / 1000, decimals: 1, kind: "lower is better" },
  { title: "p99 ÷ p50", of: ({ p50, p99 }) => p99 / p50, decimals: 1, kind: "lower is better" },
  {
    title: "Upstream queries/miss",
    of: ({ upstreamQueries, good, bad, lost }) => upstreamQueries / (good + bad + lost),
    decimals: 2,
    kind: "lower is better",
  },
  { title: "Bad or lost", of: ({ bad, lost }) => bad + lost, kind: "fault" },
];

function slowUpstream(seed: number): Server {
  return {
    name: `upstream ${seed}`,
    role: "floor",
    files: () => ({}),
    command: ({ port }) => [toolPath("slow-upstream"), ...[port, seed, USUAL_MS, STALL_MS, STALL_PERCENT].map(String)],
  };
}

async function queriesSeenByAll(upstreams: Running[]): Promise<number> {
  return (await Promise.all(upstreams.map(queriesSeenBy))).reduce((sum, each) => sum + each);
}

export const tail: Scenario = async ({ rounds, seconds, cores }) => {
  await using stack = new AsyncDisposableStack();
  const upstreams: Running[] = [];
  for (const seed of SEEDS) upstreams.push(stack.use(await start(slowUpstream(seed), cores.load)));

  const load = { core: cores.load, seconds, rate: RATE, names: "new" } as const;
  const members: Member[] = [];
  for (const server of SERVERS) {
    const running = stack.use(await start(server, cores.server, ...upstreams.map(({ port }) => port)));
    await pace(running, { ...load, seconds: WARMING_SECONDS });
    members.push({ name: server.name, role: server.role, running });
  }

  // The upstreams' delays set these figures, and the host's drift hardly does, so half the rounds are enough.
  const turns = Math.ceil(rounds / 2);
  const series = await interleave(members, turns, async ({ running }) => {
    const before = await queriesSeenByAll(upstreams);
    const latency = await pace(running, load);
    return { ...latency, upstreamQueries: (await queriesSeenByAll(upstreams)) - before };
  });
  const markdown = [
    `## Misses through ${SEEDS.length} upstreams`,
    `Each answers in ${USUAL_MS} ms, and in ${STALL_MS} ms for ${STALL_PERCENT}% of queries.`,
    comparison(`At ${RATE.toLocaleString("en-US")} new names a second, ${turns} × ${seconds} s`, series, COLUMNS),
  ].join("\n\n");
  return { markdown, series };
};
