/** What a miss costs, forwarded in the clear, over DNSCrypt and over DoH, in units of dnsdist's cache hit. */
import { startEncrypted } from "../harness/encrypted.ts";
import { type Member, MISSES, type Saturation, startGroup, takeTurns } from "../harness/group.ts";
import { ALL_NAMES, saturate, JIT_SECONDS } from "../harness/load.ts";
import { comparison } from "../harness/report.ts";
import type { Scenario, Series } from "../harness/rounds.ts";
import { start } from "../harness/running.ts";
import { BATCHED, dnsdist, eachBuild, resolver, type Server } from "../harness/servers.ts";

const CACHED_NAMES = 10_000;

const dnsdists = (task: string): Server[] => [
  dnsdist(`dnsdist, batched, ${task}`, BATCHED),
  dnsdist(`dnsdist, unbatched, ${task}`),
];

export const uncached: Scenario = async (settings) => {
  const { cores } = settings;
  await using stack = new AsyncDisposableStack();
  const group = stack.use(await startGroup(dnsdists("cached"), CACHED_NAMES, settings, JIT_SECONDS));
  const { entries } = stack.use(await startEncrypted(group.upstream, cores.load));
  const plain = [...eachBuild(resolver("plain"), settings), ...dnsdists("plain")];
  const encrypted = Object.entries(entries).flatMap(([name, keys]) =>
    eachBuild(resolver(name, `[static.encrypted]\n${keys}`), settings),
  );

  const members: (Member & { names: number })[] = group.members.map((each) => ({ ...each, names: CACHED_NAMES }));
  for (const server of [...plain, ...encrypted]) {
    const running = stack.use(
      await start(server, cores.server, ...(plain.includes(server) ? [group.upstream.port] : [])),
    );
    await saturate(running, { core: cores.load, seconds: JIT_SECONDS, names: ALL_NAMES });
    members.push({ name: server.name, role: server.role, running, names: ALL_NAMES });
  }

  const halved = { ...settings, seconds: settings.seconds / 2 };
  const series = await takeTurns({ members, upstream: group.upstream }, halved, (running, seconds, { names }) =>
    saturate(running, { core: cores.load, seconds, names }),
  );
  const [hits, misses] = [series.slice(0, group.members.length), series.slice(group.members.length)];
  const subjects = misses.map((each): Series<Saturation> => ({ ...each, role: "subject" }));
  const markdown = [
    "## Cache misses at saturation",
    `Every name is new. The encrypted upstream is dnsdist, on the load's core, so it may set the pace: only the server's
own CPU time is compared. Once its cache is full dnsdist stores nothing more, while the resolver evicts and stores.`,
    comparison("Plain forwarding", misses.slice(0, plain.length), MISSES),
    comparison("As multiples of dnsdist's cached query", [...subjects, ...hits], MISSES),
  ].join("\n\n");
  return { markdown, series };
};
