/** Traffic shaped like a network's: a few popular names and a long tail, some blocked and some that do not exist. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Member } from "../harness/group.ts";
import { saturate, queriesSentTo, JIT_SECONDS, type Mixed, paceMix } from "../harness/load.ts";
import { confirmBlocked } from "../harness/probe.ts";
import { scratchFolder } from "../harness/processes.ts";
import { type Column, comparison } from "../harness/report.ts";
import { interleave, type Scenario, type Settings } from "../harness/rounds.ts";
import { queriesSeenBy, start, startUpstream } from "../harness/running.ts";
import { BATCHED, blocking, CACHE_ENTRIES, dnsdist, eachBuild, type Server, unbound } from "../harness/servers.ts";

const NAMES = 1_000_000;
const RATE = 20_000;
/** The resolver's budget for an entry. dnsdist's cache is sized only in entries, and gets as many. */
const ENTRY_BYTES = 320;
const CACHE_BYTES = CACHE_ENTRIES * ENTRY_BYTES;
/** These hold about half as many names again as `CACHE_ENTRIES`. */
const FILLING_QUERIES = 300_000;
const FILLING_SECONDS = 0.2;
/** Where in the sequence the paced queries start, well past the filling. */
const FIRST_PACED = 10 * FILLING_QUERIES;

interface Sample extends Mixed {
  misses: number;
  grownMegabytes: number;
}

const COLUMNS: Column<Sample>[] = [
  { title: "CPU µs/query", of: ({ cpuMicros }) => cpuMicros, decimals: 2, kind: "lower is better" },
  {
    title: "Hits %",
    of: ({ misses, good, bad, lost, blocked }) => 100 * (1 - misses / (good + bad + lost - blocked)),
    decimals: 1,
    kind: "higher is better",
  },
  { title: "p50 µs", of: ({ p50 }) => p50, kind: "lower is better" },
  { title: "p99 µs", of: ({ p99 }) => p99, kind: "lower is better" },
  { title: "p99.9 µs", of: ({ p999 }) => p999, kind: "lower is better" },
  { title: "Grown MB", of: ({ grownMegabytes }) => grownMegabytes, decimals: 1, kind: "lower is better" },
  { title: "Bad or lost", of: ({ bad, lost }) => bad + lost, kind: "fault" },
];

/** As `write_mixed_query` in tools/load.h spells them. */
const blockedName = (index: number): string => `b${String(10 * index + 3).padStart(7, "0")}.bench.example.com`;

function servers(settings: Settings): Server[] {
  const names = Array.from({ length: NAMES / 10 }, (_, index) => blockedName(index));
  const list = join(scratchFolder(), "blocklist.txt");
  writeFileSync(list, `${names.join("\n")}\n`);
  const lua = `
    local blocked = newDNSNameSet()
    for name in io.lines("${list}") do blocked:add(newDNSName(name)) end
    addAction(QNameSetRule(blocked), SpoofAction("0.0.0.0"))`;
  const sizes = ["msg", "rrset"].map((cache) => `${cache}-cache-size: ${CACHE_BYTES / 2}`);
  return [
    ...eachBuild(blocking("resolver", list), settings),
    dnsdist("dnsdist, batched", `${BATCHED}${lua}`),
    dnsdist("dnsdist, unbatched", lua),
    unbound("Unbound", [...sizes, ...names.map((name) => `local-zone: ${name} always_null`)].join("\n")),
  ];
}

export const mix: Scenario = async (settings) => {
  const { rounds, seconds, cores } = settings;
  await using stack = new AsyncDisposableStack();
  const upstream = stack.use(await startUpstream(cores.load));
  const load = { core: cores.load, seconds, names: NAMES };
  const members: (Member & { position: number; emptyMegabytes: number })[] = [];
  for (const server of servers(settings)) {
    const running = stack.use(await start(server, cores.server, upstream.port));
    await confirmBlocked(running.port, blockedName(0));
    const emptyMegabytes = running.memory().resident;
    while (queriesSentTo(running) < FILLING_QUERIES) {
      const { good } = await saturate(running, { ...load, seconds: FILLING_SECONDS }, "mix");
      if (good === 0) throw new Error(`${server.name} has stopped answering`);
    }
    await paceMix(running, { ...load, seconds: JIT_SECONDS }, RATE, FIRST_PACED);
    members.push({
      name: server.name,
      role: server.role,
      running,
      emptyMegabytes,
      position: FIRST_PACED + RATE * JIT_SECONDS,
    });
  }

  const series = await interleave(members, rounds, async (member): Promise<Sample> => {
    const before = await queriesSeenBy(upstream);
    const mixed = await paceMix(member.running, load, RATE, member.position);
    member.position += Math.ceil(RATE * seconds);
    const grownMegabytes = member.running.memory().resident - member.emptyMegabytes;
    return { ...mixed, grownMegabytes, misses: (await queriesSeenBy(upstream)) - before };
  });
  const markdown = [
    `## A Zipf mix of ${NAMES.toLocaleString("en-US")} names`,
    `A tenth of the names are blocked, and a tenth do not exist. Every server is measured on the same queries, after
${FILLING_QUERIES.toLocaleString("en-US")} to fill a cache of ${(CACHE_BYTES / 1e6).toFixed(0)} MB; dnsdist's is sized in entries, at ${ENTRY_BYTES} bytes each. "Grown" is the resident
memory gained since the first answer. Hits are a share of the queries that are not blocked. Popularity never shifts and
nothing expires, which suits a cache that never evicts. The upstream answers at once, from the load's core.`,
    comparison(`At ${RATE.toLocaleString("en-US")} queries a second`, series, COLUMNS),
  ].join("\n\n");
  return { markdown, series };
};
