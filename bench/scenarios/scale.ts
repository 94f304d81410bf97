/** How the cost of a hit changes with the number of cached names, and with a second worker. */
import { type Member, SATURATION, type Saturation, takeTurns } from "../harness/group.ts";
import { saturate, queriesSentTo, JIT_SECONDS, type Load } from "../harness/load.ts";
import { comparison } from "../harness/report.ts";
import type { Scenario, Series } from "../harness/rounds.ts";
import { queriesSeenBy, type Running, start, startUpstream } from "../harness/running.ts";
import { BATCHED, CACHE_ENTRIES, dnsdist, resolver, type Server } from "../harness/servers.ts";

const SIZES = [10_000, 1_000_000];
/** Room to spare, so that nothing is evicted. */
const HEADROOM = 2;
const FILLING_SECONDS = 0.2;
const FILLING_TIMEOUT_SECONDS = 120;

function serversFor(names: number): Server[] {
  const entries = Math.max(CACHE_ENTRIES, HEADROOM * names);
  return [
    resolver("one worker", `cache_size = ${entries}`),
    resolver("two workers", `cache_size = ${entries}`, 2),
    dnsdist("dnsdist, batched", `${BATCHED}\ngetPool(""):setCache(newPacketCache(${entries}, { numberOfShards = 1 }))`),
  ];
}

/** Asks every name, and goes on until a burst is nearly all hits: dnsdist never caches a name whose hash is taken. */
async function fill(server: Running, upstream: Running, load: Omit<Load, "seconds">): Promise<void> {
  const deadline = performance.now() + FILLING_TIMEOUT_SECONDS * 1000;
  while (performance.now() < deadline) {
    const before = await queriesSeenBy(upstream);
    const { good } = await saturate(server, { ...load, seconds: FILLING_SECONDS });
    if (queriesSentTo(server) >= load.names && (await queriesSeenBy(upstream)) - before < good / 100) return;
  }
  throw new Error(`after ${FILLING_TIMEOUT_SECONDS} s, a cache did not hold all ${load.names} names`);
}

export const scale: Scenario = async (settings) => {
  const { cores } = settings;
  await using stack = new AsyncDisposableStack();
  const upstream = stack.use(await startUpstream(cores.load));
  const members: (Member & { names: number })[] = [];
  for (const names of SIZES) {
    for (const server of serversFor(names)) {
      const running = stack.use(await start(server, cores.server, upstream.port));
      await fill(running, upstream, { core: cores.load, names });
      await saturate(running, { core: cores.load, seconds: JIT_SECONDS, names });
      members.push({
        name: `${server.name}, ${names.toLocaleString("en-US")} names`,
        role: server.role,
        running,
        names,
      });
    }
  }

  const halved = { ...settings, seconds: settings.seconds / 2 };
  const series = await takeTurns({ members, upstream }, halved, (running, seconds, { names }) =>
    saturate(running, { core: cores.load, seconds, names }),
  );
  const ofSize = (size: number): Series<Saturation>[] => series.filter((_, index) => members[index].names === size);
  const [smallest, ...others] = series.filter(({ role }) => role === "subject");
  const markdown = [
    "## Cache hits at scale",
    `Names are asked evenly, the worst case for the CPU's caches. The load needs one core, so both workers share the
other. That shows what a second worker costs. It cannot show how throughput grows with cores, nor what workers pay for
touching the same memory at once: those need a core for each worker, and more for the load.`,
    ...SIZES.map((size) => comparison(`${size.toLocaleString("en-US")} cached names`, ofSize(size), SATURATION)),
    comparison("Against one worker and a small cache", [{ ...smallest, role: "peer" }, ...others], [SATURATION[0]]),
  ].join("\n\n");
  return { markdown, series };
};
