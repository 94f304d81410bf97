/** Cache hits over veth, on sockets and with XDP, with the kernel's receive work counted. */
import { saturateEach, type Saturation, SATURATION, startGroup } from "../harness/group.ts";
import { JIT_SECONDS, type Latency, paceManyClients } from "../harness/load.ts";
import { type Column, comparison } from "../harness/report.ts";
import { interleave, type Scenario } from "../harness/rounds.ts";
import { eachBuild, floor, overVeth, PEERS, resolver } from "../harness/servers.ts";
import { confirmingXdp, withXdp } from "../harness/xdp.ts";
import { CACHED_NAMES, confirmRules, EVERYTHING, everythingOn } from "./everything.ts";

const RATE = 20_000;

/** Well under 100, the load's core set the pace and the server was not saturated. */
const BUSY: Column<Saturation> = {
  title: "Server busy %",
  of: ({ cpuMicros, perSecond }) => (cpuMicros * perSecond) / 1e4,
  kind: "lower is better",
};

const PACED: Column<Latency>[] = [
  { title: "CPU µs/query", of: ({ cpuMicros }) => cpuMicros, decimals: 2, kind: "lower is better" },
  { title: "p50 µs", of: ({ p50 }) => p50, kind: "lower is better" },
  { title: "p99 µs", of: ({ p99 }) => p99, kind: "lower is better" },
  { title: "Bad or lost", of: ({ bad, lost }) => bad + lost, kind: "fault" },
];

export const veth: Scenario = async (settings) => {
  const { rounds, seconds, cores } = settings;
  const features = everythingOn();
  const withRules = [resolver("resolver, everything", features), withXdp("resolver, everything, XDP", features)];
  const servers = [...eachBuild(resolver("resolver"), settings), ...withRules, ...PEERS, floor];
  await using group = await startGroup(overVeth(servers, cores), CACHED_NAMES, settings, JIT_SECONDS, "many");
  await confirmRules(group, withRules, settings);

  const { members } = group;
  console.warn("At saturation…");
  const saturated = await confirmingXdp(members, () => saturateEach(group, CACHED_NAMES, settings, "many"));
  console.warn("At a fixed rate…");
  const paced = await confirmingXdp(members, () =>
    interleave(members, rounds, ({ running }) =>
      paceManyClients(running, { core: cores.load, seconds, names: CACHED_NAMES }, RATE),
    ),
  );
  const markdown = [
    `## Cache hits over veth, on ${CACHED_NAMES.toLocaleString("en-US")} names`,
    `CPU time includes the kernel thread that receives for the server, on the same core.\n${EVERYTHING}`,
    comparison("At saturation", saturated.result, SATURATION.toSpliced(2, 0, BUSY)),
    ...saturated.notes,
    comparison(`At ${RATE.toLocaleString("en-US")} queries a second`, paced.result, PACED),
    ...paced.notes,
  ].join("\n\n");
  return { markdown, series: [...saturated.result, ...paced.result] };
};
