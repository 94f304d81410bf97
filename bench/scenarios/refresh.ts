/** The memory that a resolver with two workers needs to download a changed list and put it in force, under load. */
import { appendFileSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { startGroup } from "../harness/group.ts";
import { type Latency, underLoad } from "../harness/load.ts";
import { writeBlocklist } from "../harness/names.ts";
import { confirmBlocked } from "../harness/probe.ts";
import { scratchFolder } from "../harness/processes.ts";
import { type Column, figures } from "../harness/report.ts";
import type { Scenario, Series } from "../harness/rounds.ts";
import { type Memory, megabytesOf, type Running } from "../harness/running.ts";
import { resolver } from "../harness/servers.ts";

const LISTED_NAMES = 1_000_000;
const WORKERS = 2;
const CACHED_NAMES = 10_000;
const RATE = 2000;

const TIMEOUT_MS = 60_000;
const POLL_MS = 5;
const SETTLE_MS = 1500;

/** In megabytes, of the server and its download process together. The program's pages are shared, and count once. */
interface Peaks {
  resident: number;
  anonymous: number;
}

interface Stage {
  peaks: Peaks;
  settled: Memory;
  loads: Latency[];
}

const COLUMNS: Column<Stage>[] = [
  { title: "Peak resident MB", of: ({ peaks }) => peaks.resident, decimals: 1, kind: "lower is better" },
  { title: "Peak private MB", of: ({ peaks }) => peaks.anonymous, decimals: 1, kind: "lower is better" },
  { title: "Resident MB after", of: ({ settled }) => settled.resident, decimals: 1, kind: "lower is better" },
  { title: "Private MB after", of: ({ settled }) => settled.anonymous, decimals: 1, kind: "lower is better" },
  { title: "Bad or lost", of: ({ loads }) => loads.reduce((sum, { bad, lost }) => sum + bad + lost, 0), kind: "fault" },
];

function privateToChildren({ pid }: Running): number {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").match(/\d+/g) ?? [];
  try {
    // Until it has started its own program, a child shows its parent's memory as its own.
    const started = children.filter((child) => readFileSync(`/proc/${child}/cmdline`, "utf8").includes("refresh"));
    return started.reduce((sum, child) => sum + megabytesOf(Number(child), "RssAnon"), 0);
  } catch {
    return 0; // It has just ended.
  }
}

/** Watches memory until the server has logged one more download in force. */
async function awaitRefresh(server: Running, peaks: Peaks, earlier: number): Promise<void> {
  const deadline = performance.now() + TIMEOUT_MS;
  while (refreshesOf(server) === earlier) {
    if (performance.now() > deadline) throw new Error(`the refresh did not finish. Output:\n${server.output()}`);
    const children = privateToChildren(server);
    const { resident, anonymous, peak } = server.memory();
    peaks.resident = Math.max(peaks.resident, resident + children, peak);
    peaks.anonymous = Math.max(peaks.anonymous, anonymous + children);
    await Bun.sleep(POLL_MS);
  }
}

const refreshesOf = (server: Running): number => server.output().split("lists reloaded").length - 1;

export const refresh: Scenario = async (settings) => {
  const folder = scratchFolder();
  const published = join(folder, "published.txt");
  writeBlocklist(published, LISTED_NAMES);
  using site = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: () => new Response(Bun.file(published)) });
  const toml = `blocked_query_response = 'null'
    [lists.bench]\nfiles = ['${folder}/list.txt']\nurl = '${site.url.href}'\nrefresh = '24h'`;
  await using group = await startGroup([resolver("resolver", toml, WORKERS)], CACHED_NAMES, settings);
  const [{ running }] = group.members;
  await awaitRefresh(running, { resident: 0, anonymous: 0 }, 0);

  const series: Series<Stage>[] = [];
  for (let round = 1; round <= settings.rounds; round++) {
    const name = `refresh-${round}.example.net`;
    const peaks = { resident: 0, anonymous: 0 };
    const loads = await underLoad(running, { core: settings.cores.load, rate: RATE, names: CACHED_NAMES }, async () => {
      appendFileSync(published, `${name}\n`);
      // Without the note of its last download, a list is due at the next reload.
      rmSync(join(folder, ".list.txt.http.json"));
      process.kill(running.pid, "SIGHUP");
      await awaitRefresh(running, peaks, round);
      await confirmBlocked(running.port, name);
      await Bun.sleep(SETTLE_MS);
    });
    series.push({ name: `refresh ${round}`, role: "subject", samples: [{ peaks, loads, settled: running.memory() }] });
  }
  const markdown = [
    `## Refreshing a blocklist of ${LISTED_NAMES.toLocaleString("en-US")} names`,
    figures(
      `All processes, with ${WORKERS} workers at ${RATE.toLocaleString("en-US")} queries a second`,
      series,
      COLUMNS,
    ),
  ].join("\n\n");
  return { markdown, series };
};
