/** What a large blocklist costs: time to load, memory, and CPU for each cached query. */
import { join } from "node:path";
import { decode } from "dns-packet";
import { saturate, SATURATION, startFleet } from "../harness/fleet.ts";
import { writeBlocklist } from "../harness/names.ts";
import { firstAnswer } from "../harness/probe.ts";
import { scratchFolder } from "../harness/processes.ts";
import { type Column, comparison, figures } from "../harness/report.ts";
import { interleave, type Scenario, type Series, type Settings } from "../harness/rounds.ts";
import { type Running, start, startUpstream } from "../harness/running.ts";
import { resolver, type Server } from "../harness/servers.ts";

const CACHED_NAMES = 10_000;
/** Time for the thread that compiled the list to end and give its memory back. */
const SETTLE_MS = 3000;

const BARE: Server = { ...resolver("no list"), role: "peer" };

interface Footprint {
  startMs: number;
  settled: number;
  peak: number;
}

const FOOTPRINT: Column<Footprint>[] = [
  { title: "First answer ms", of: ({ startMs }) => startMs, kind: "lower is better" },
  { title: "Settled MB", of: ({ settled }) => settled, decimals: 1, kind: "lower is better" },
  { title: "Peak MB", of: ({ peak }) => peak, decimals: 1, kind: "lower is better" },
];

/** Nothing is answered before the lists are ready, so the first answer marks the end of loading. */
async function measureFootprint(server: Server, { cores }: Settings): Promise<Footprint> {
  await using upstream = await startUpstream(cores.load);
  await using running = await start(server, cores.server, upstream.port);
  await Bun.sleep(SETTLE_MS);
  return { startMs: running.startMs, settled: running.residentMegabytes(), peak: running.peakMegabytes() };
}

function added(listed: Series<Footprint>, bare: Series<Footprint>): Series<Footprint> {
  const samples = listed.samples.map(({ startMs, settled, peak }, round) => {
    const base = bare.samples[round];
    return { startMs: startMs - base.startMs, settled: settled - base.settled, peak: peak - base.peak };
  });
  return { name: "**added by the list**", role: "subject", samples };
}

/** A list that did not load would cost nothing. */
async function confirmBlocked({ port }: Running, name: string): Promise<void> {
  const reply = await firstAnswer(port, "A", () => true, name);
  const [answer] = reply ? (decode(reply).answers ?? []) : [];
  if (answer?.type !== "A" || answer.data !== "0.0.0.0") throw new Error(`${name} is listed, but was not blocked`);
}

export function lists(count: number): Scenario {
  return async (settings) => {
    const file = join(scratchFolder(), "blocklist.txt");
    const lastName = writeBlocklist(file, count);
    const title = `${count.toLocaleString("en-US")} names`;
    const servers = [resolver(title, `blocked_query_response = 'null'\n[lists.bench]\nfiles = ['${file}']`), BARE];

    const [listed, bare] = await interleave(servers, settings.rounds, (server) => measureFootprint(server, settings));
    await using fleet = await startFleet(servers, CACHED_NAMES, settings);
    await confirmBlocked(fleet.members[0].running, lastName);
    const saturated = await saturate(fleet, CACHED_NAMES, settings);
    const markdown = [
      `## A blocklist of ${title} (${(Bun.file(file).size / 1e6).toFixed(1)} MB of text)`,
      figures("Loading", [listed, bare, added(listed, bare)], FOOTPRINT),
      comparison("Cache hits at saturation", saturated, SATURATION),
    ].join("\n\n");
    return { markdown, series: [listed, bare, ...saturated] };
  };
}
