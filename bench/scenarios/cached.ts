/** Cache hits over UDP, at saturation and at a fixed rate, with memory and start-up time. */
import { blast, pace, warm, type Latency, type Throughput } from "../harness/load.ts";
import { comparison, type Column } from "../harness/report.ts";
import { interleave, type Scenario, type Settings } from "../harness/rounds.ts";
import { queriesSeenBy, start, startUpstream } from "../harness/running.ts";
import { floor, PEERS, resolver, type Server } from "../harness/servers.ts";

const NAMES = 10_000;
const RATE = 20_000;
const SETTLE_MS = 200;

const SERVERS = [resolver("resolver"), resolver("resolver, unbatched", "udp_batching = false"), ...PEERS, floor];

interface Sample {
  startMs: number;
  idleMegabytes: number;
  loadedMegabytes: number;
  saturated: Throughput;
  paced: Latency;
  /** Queries that reached the upstream during either load. */
  misses: number;
}

async function measure(server: Server, { cores, seconds }: Settings): Promise<Sample> {
  await using upstream = await startUpstream(cores.load);
  await using running = await start(server, cores.server, upstream.port);
  await Bun.sleep(SETTLE_MS);
  const idleMegabytes = running.residentMegabytes();

  const load = { core: cores.load, seconds, names: NAMES };
  await warm(running, upstream, load);
  const warmed = await queriesSeenBy(upstream);
  const saturated = await blast(running, load);
  const paced = await pace(running, { ...load, rate: RATE });
  const loadedMegabytes = running.residentMegabytes();
  const misses = (await queriesSeenBy(upstream)) - warmed;
  return { startMs: running.startMs, idleMegabytes, loadedMegabytes, saturated, paced, misses };
}

const SATURATED: Column<Sample>[] = [
  { title: "CPU µs/query", of: ({ saturated }) => saturated.cpuMicros, decimals: 2, kind: "lower is better" },
  { title: "Queries/s", of: ({ saturated }) => saturated.perSecond, kind: "higher is better" },
  { title: "Bad", of: ({ saturated }) => saturated.bad, kind: "fault" },
  { title: "Lost", of: ({ saturated }) => saturated.lost, kind: "fault" },
  { title: "Misses, both loads", of: ({ misses }) => misses, kind: "fault" },
];

const PACED: Column<Sample>[] = [
  { title: "CPU µs/query", of: ({ paced }) => paced.cpuMicros, decimals: 2, kind: "lower is better" },
  { title: "p50 µs", of: ({ paced }) => paced.p50, kind: "lower is better" },
  { title: "p99 µs", of: ({ paced }) => paced.p99, kind: "lower is better" },
  { title: "p99.9 µs", of: ({ paced }) => paced.p999, kind: "lower is better" },
  { title: "Bad", of: ({ paced }) => paced.bad, kind: "fault" },
  { title: "Lost", of: ({ paced }) => paced.lost, kind: "fault" },
];

const FOOTPRINT: Column<Sample>[] = [
  { title: "Idle MB", of: ({ idleMegabytes }) => idleMegabytes, decimals: 1, kind: "lower is better" },
  { title: "After load MB", of: ({ loadedMegabytes }) => loadedMegabytes, decimals: 1, kind: "lower is better" },
  { title: "First answer ms", of: ({ startMs }) => startMs, kind: "lower is better" },
];

export const cached: Scenario = async (settings) => {
  const series = await interleave(SERVERS, settings.rounds, (server) => measure(server, settings));
  const markdown = [
    `## Cache hits on ${NAMES.toLocaleString("en-US")} names`,
    comparison("At saturation", series, SATURATED),
    comparison(`At ${RATE.toLocaleString("en-US")} queries a second`, series, PACED),
    comparison("Resident memory and start-up", series, FOOTPRINT),
  ].join("\n\n");
  return { markdown, series };
};
