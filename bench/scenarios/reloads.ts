/** Reloads under load, each with a changed blocklist: whether queries are lost, and whether anything leaks. */
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { startGroup } from "../harness/group.ts";
import { type Latency, underLoad } from "../harness/load.ts";
import { writeBlocklist } from "../harness/names.ts";
import { confirmBlocked } from "../harness/probe.ts";
import { scratchFolder } from "../harness/processes.ts";
import { type Column, figures } from "../harness/report.ts";
import type { Scenario, Series } from "../harness/rounds.ts";
import type { Memory, Running } from "../harness/running.ts";
import { blocking } from "../harness/servers.ts";

const LISTED_NAMES = 10_000;
const CACHED_NAMES = 1000;
const RATE = 2000;
const CHECKPOINTS = [0, 10, 50, 100];

const TIMEOUT_MS = 10_000;
const POLL_MS = 5;
/** Time for the thread that compiled the list to end and give its memory back. The load goes on meanwhile. */
const SETTLE_MS = 1500;

interface Stage {
  loads: Latency[];
  memory: Memory;
  descriptors: number;
}

const total = (loads: Latency[], of: (load: Latency) => number): number =>
  loads.reduce((sum, each) => sum + of(each), 0);

const COLUMNS: Column<Stage>[] = [
  { title: "Answered", of: ({ loads }) => total(loads, ({ good }) => good), kind: "fault" },
  { title: "Lost", of: ({ loads }) => total(loads, ({ lost }) => lost), kind: "fault" },
  { title: "Bad", of: ({ loads }) => total(loads, ({ bad }) => bad), kind: "fault" },
  {
    title: "Worst second's p99 ms",
    of: ({ loads }) => Math.max(...loads.map(({ p99 }) => p99)) / 1000,
    decimals: 1,
    kind: "lower is better",
  },
  { title: "Resident MB", of: ({ memory }) => memory.resident, decimals: 1, kind: "lower is better" },
  { title: "Private MB", of: ({ memory }) => memory.anonymous, decimals: 1, kind: "lower is better" },
  { title: "Descriptors", of: ({ descriptors }) => descriptors, kind: "lower is better" },
];

/** The added name shows that the reload took effect. */
async function reload(server: Running, list: string, number: number): Promise<void> {
  const name = `reload-${number}.example.net`;
  appendFileSync(list, `${name}\n`);
  process.kill(server.pid, "SIGHUP");
  const deadline = performance.now() + TIMEOUT_MS;
  while (server.output().split("configuration reloaded").length <= number) {
    if (performance.now() > deadline) throw new Error(`reload ${number} did not finish. Output:\n${server.output()}`);
    await Bun.sleep(POLL_MS);
  }
  await confirmBlocked(server.port, name);
}

export const reloads: Scenario = async (settings) => {
  const list = join(scratchFolder(), "blocklist.txt");
  writeBlocklist(list, LISTED_NAMES);
  await using group = await startGroup([blocking("resolver", list)], CACHED_NAMES, settings);
  const [{ running }] = group.members;
  const load = { core: settings.cores.load, rate: RATE, names: CACHED_NAMES };

  const series: Series<Stage>[] = [];
  let done = 0;
  for (const checkpoint of CHECKPOINTS) {
    const loads = await underLoad(running, load, async () => {
      while (done < checkpoint) await reload(running, list, ++done);
      await Bun.sleep(SETTLE_MS);
    });
    const stage = { loads, memory: running.memory(), descriptors: running.descriptors() };
    series.push({ name: `after ${checkpoint} reloads`, role: "subject", samples: [stage] });
  }
  const markdown = [
    `## Reloads with a blocklist of ${LISTED_NAMES.toLocaleString("en-US")} names`,
    figures(`At ${RATE.toLocaleString("en-US")} queries a second, counted since the row above`, series, COLUMNS),
  ].join("\n\n");
  return { markdown, series };
};
