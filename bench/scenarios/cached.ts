/** Cache hits over UDP, at saturation and at a fixed rate, with memory and start-up time. */
import { saturateEach, SATURATION, startGroup } from "../harness/group.ts";
import { pace, type Latency } from "../harness/load.ts";
import { comparison, type Column } from "../harness/report.ts";
import { interleave, type Scenario, type Settings } from "../harness/rounds.ts";
import { start, startUpstream } from "../harness/running.ts";
import { eachBuild, floor, PEERS, resolver, type Server } from "../harness/servers.ts";

const NAMES = 10_000;
const RATE = 20_000;
const SETTLE_MS = 200;

interface Paced extends Latency {
  megabytes: number;
}

interface Idle {
  startMs: number;
  megabytes: number;
}

const PACED: Column<Paced>[] = [
  { title: "CPU µs/query", of: ({ cpuMicros }) => cpuMicros, decimals: 2, kind: "lower is better" },
  { title: "p50 µs", of: ({ p50 }) => p50, kind: "lower is better" },
  { title: "p99 µs", of: ({ p99 }) => p99, kind: "lower is better" },
  { title: "p99.9 µs", of: ({ p999 }) => p999, kind: "lower is better" },
  { title: "Resident MB", of: ({ megabytes }) => megabytes, decimals: 1, kind: "lower is better" },
  { title: "Bad or lost", of: ({ bad, lost }) => bad + lost, kind: "fault" },
];

const IDLE: Column<Idle>[] = [
  { title: "Resident MB", of: ({ megabytes }) => megabytes, decimals: 1, kind: "lower is better" },
  { title: "First answer ms", of: ({ startMs }) => startMs, kind: "lower is better" },
];

async function measureIdle(server: Server, { cores }: Settings): Promise<Idle> {
  await using upstream = await startUpstream(cores.load);
  await using running = await start(server, cores.server, upstream.port);
  await Bun.sleep(SETTLE_MS);
  return { startMs: running.startMs, megabytes: running.memory().resident };
}

export const cached: Scenario = async (settings) => {
  const { rounds, seconds, cores } = settings;
  const unbatched = resolver("resolver, unbatched", "udp_batching = false");
  const servers = [...eachBuild(resolver("resolver"), settings), unbatched, ...PEERS, floor];
  const idle = await interleave(servers, rounds, (server) => measureIdle(server, settings));
  await using group = await startGroup(servers, NAMES, settings);
  const saturated = await saturateEach(group, NAMES, settings);
  const paced = await interleave(group.members, rounds, async ({ running }) => ({
    ...(await pace(running, { core: cores.load, seconds, names: NAMES, rate: RATE })),
    megabytes: running.memory().resident,
  }));
  const markdown = [
    `## Cache hits on ${NAMES.toLocaleString("en-US")} names`,
    comparison("At saturation", saturated, SATURATION),
    comparison(`At ${RATE.toLocaleString("en-US")} queries a second`, paced, PACED),
    comparison("Just started", idle, IDLE),
  ].join("\n\n");
  return { markdown, series: [...saturated, ...paced, ...idle] };
};
