/** What a large blocklist costs: time to load, memory, and CPU for each cached query. */
import { join } from "node:path";
import { saturateEach, SATURATION, startGroup } from "../harness/group.ts";
import { writeBlocklist } from "../harness/names.ts";
import { confirmBlocked } from "../harness/probe.ts";
import { scratchFolder } from "../harness/processes.ts";
import { type Column, comparison, figures } from "../harness/report.ts";
import { interleave, type Scenario, type Series, type Settings } from "../harness/rounds.ts";
import { type Memory, type Running, start, startUpstream } from "../harness/running.ts";
import { blocking, resolver, type Server } from "../harness/servers.ts";

const CACHED_NAMES = 10_000;
/** Time for the thread that compiled the list to end and give its memory back. */
const SETTLE_MS = 3000;

const BARE: Server = { ...resolver("no list"), role: "peer" };

interface Footprint extends Memory {
  startMs: number;
}

const MEMORY: Column<Footprint>[] = [
  { title: "Resident MB", of: ({ resident }) => resident, decimals: 1, kind: "lower is better" },
  { title: "Private MB", of: ({ anonymous }) => anonymous, decimals: 1, kind: "lower is better" },
  { title: "File-backed MB", of: ({ fileBacked }) => fileBacked, decimals: 1, kind: "lower is better" },
  { title: "Peak MB", of: ({ peak }) => peak, decimals: 1, kind: "lower is better" },
];

const LOADING: Column<Footprint>[] = [
  { title: "First answer ms", of: ({ startMs }) => startMs, kind: "lower is better" },
  ...MEMORY,
];

const footprintOf = (running: Running): Footprint => ({ startMs: running.startMs, ...running.memory() });

/** Nothing is answered before the lists are ready, so the first answer marks the end of loading. */
async function measureFootprint(server: Server, { cores }: Settings): Promise<Footprint> {
  await using upstream = await startUpstream(cores.load);
  await using running = await start(server, cores.server, upstream.port);
  await Bun.sleep(SETTLE_MS);
  return footprintOf(running);
}

function added(listed: Series<Footprint>, bare: Series<Footprint>): Series<Footprint> {
  const samples = listed.samples.map((own, round) => {
    const more = (field: keyof Footprint): number => own[field] - bare.samples[round][field];
    return {
      startMs: more("startMs"),
      resident: more("resident"),
      anonymous: more("anonymous"),
      fileBacked: more("fileBacked"),
      peak: more("peak"),
    };
  });
  return { name: "**added by the list**", role: "subject", samples };
}

export function lists(count: number): Scenario {
  return async (settings) => {
    const file = join(scratchFolder(), "blocklist.txt");
    const lastName = writeBlocklist(file, count);
    const title = `${count.toLocaleString("en-US")} names`;
    const servers = [blocking(title, file), BARE];

    const [listed, bare] = await interleave(servers, settings.rounds, (server) => measureFootprint(server, settings));
    await using group = await startGroup(servers, CACHED_NAMES, settings);
    await confirmBlocked(group.members[0].running.port, lastName);
    const saturated = await saturateEach(group, CACHED_NAMES, settings);
    const served = group.members.map(({ name, role, running }) => ({
      name: `${name}, after the load`,
      role,
      samples: [footprintOf(running)],
    }));
    const markdown = [
      `## A blocklist of ${title} (${(Bun.file(file).size / 1e6).toFixed(1)} MB of text)`,
      figures("Loading", [listed, bare, added(listed, bare)], LOADING),
      figures("Memory after serving the load, read once", [...served, added(served[0], served[1])], MEMORY),
      comparison("Cache hits at saturation", saturated, SATURATION),
    ].join("\n\n");
    return { markdown, series: [listed, bare, ...saturated, ...served] };
  };
}
