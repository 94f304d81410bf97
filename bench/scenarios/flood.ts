/** What a bystander sees while one client floods the server with random names and another sends it garbage. */
import type { Member } from "../harness/group.ts";
import { type Flooding, JIT_SECONDS, type Latency, pace, sendFlood } from "../harness/load.ts";
import { type Column, figures } from "../harness/report.ts";
import { interleave, type Scenario, type Series, type Settings } from "../harness/rounds.ts";
import { queriesSeenBy, type Running, start, startUpstream } from "../harness/running.ts";
import { BATCHED, dnsdist, eachBuild, overVeth, resolver, type Server } from "../harness/servers.ts";
import { confirmingXdp, withXdp } from "../harness/xdp.ts";

/** The second is meant to be more than one core can forward; "Server busy" shows whether it was. */
const FLOOD_RATES = [20_000, 150_000];
const GARBAGE_RATE = 5000;
/** For cached names, and as much again for new ones. */
const BYSTANDER_RATE = 500;
const CACHED_NAMES = 100;
const QPS = 2000;
const BURST = 2000;

/** The flood starts this long before the bystander, and ends as long after. */
const MARGIN_SECONDS = 0.1;

const RATE_LIMIT = `[rate_limit]\nqps = ${QPS}\nburst = ${BURST}`;

const resolvers = (settings: Settings): Server[] => [
  ...eachBuild(resolver("resolver"), settings),
  resolver("resolver, rate limit", RATE_LIMIT),
];
const WITH_XDP = [withXdp("resolver, XDP"), withXdp("resolver, rate limit, XDP", () => RATE_LIMIT)];
const DNSDISTS = [
  dnsdist("dnsdist", BATCHED),
  dnsdist("dnsdist, rate limit", `${BATCHED}\naddAction(MaxQPSIPRule(${QPS}, 32, 64, ${BURST}), DropAction())`),
];

interface Sample {
  flooding: Flooding;
  cached: Latency;
  fresh: Latency;
  upstreamPerSecond: number;
}

const COLUMNS: Column<Sample>[] = [
  { title: "Asked", of: ({ cached, fresh }) => asked(cached) + asked(fresh), kind: "fault" },
  { title: "Lost", of: ({ cached, fresh }) => cached.lost + fresh.lost, kind: "fault" },
  { title: "Failed", of: ({ cached, fresh }) => cached.bad + fresh.bad, kind: "fault" },
  { title: "Cached p99 ms", of: ({ cached }) => cached.p99 / 1000, decimals: 1, kind: "lower is better" },
  { title: "New p99 ms", of: ({ fresh }) => fresh.p99 / 1000, decimals: 1, kind: "lower is better" },
  { title: "Flood sent/s", of: ({ flooding }) => flooding.perSecond, kind: "higher is better" },
  { title: "Upstream queries/s", of: ({ upstreamPerSecond }) => upstreamPerSecond, kind: "lower is better" },
  { title: "Server busy %", of: ({ flooding }) => flooding.serverBusy * 100, kind: "lower is better" },
];

const asked = ({ good, bad, lost }: Latency): number => good + bad + lost;

async function measure(server: Running, upstream: Running, rate: number, settings: Settings): Promise<Sample> {
  const bystander = { core: settings.cores.load, seconds: settings.seconds, rate: BYSTANDER_RATE };
  const abuse = { core: settings.cores.load, seconds: settings.seconds + 2 * MARGIN_SECONDS };
  const ask = (names: number | "new"): Promise<Latency> =>
    Bun.sleep(MARGIN_SECONDS * 1000).then(() => pace(server, { ...bystander, names }));

  const before = await queriesSeenBy(upstream);
  const [cached, fresh, flooding] = await Promise.all([
    ask(CACHED_NAMES),
    ask("new"),
    sendFlood(server, { ...abuse, rate, content: "names" }),
    sendFlood(server, { ...abuse, rate: GARBAGE_RATE, content: "garbage" }),
  ]);
  // Its answer comes after the server's backlog, which would otherwise run into the next server's turn.
  await pace(server, { ...bystander, seconds: 1 / BYSTANDER_RATE, names: "new" });
  return { cached, fresh, flooding, upstreamPerSecond: ((await queriesSeenBy(upstream)) - before) / abuse.seconds };
}

async function compare(title: string, servers: Server[], settings: Settings): ReturnType<Scenario> {
  const { rounds, cores } = settings;
  await using stack = new AsyncDisposableStack();
  const upstream = stack.use(await startUpstream(cores.load));
  const members: Member[] = [];
  for (const server of servers) {
    const running = stack.use(await start(server, cores.server, upstream.port));
    await measure(running, upstream, FLOOD_RATES[0], { ...settings, seconds: JIT_SECONDS });
    members.push({ name: server.name, role: server.role, running });
  }

  const sections = [
    `## ${title}`,
    `It asks ${BYSTANDER_RATE} cached and ${BYSTANDER_RATE} new names a second, and never retries; a query without a good
answer counts as 1,000 ms. Another client sends ${GARBAGE_RATE.toLocaleString("en-US")} malformed packets a second. The rate limit is
${QPS.toLocaleString("en-US")} queries a second for each client. The clients share a core with the upstream, which adds to every latency.`,
  ];
  if (servers[0].veth) sections.push("Losses include what overflows the pair's ring of 256 packets.");
  const series: Series<Sample>[] = [];
  for (const rate of FLOOD_RATES) {
    const turns = Math.ceil(rounds / FLOOD_RATES.length);
    const { result: measured, notes } = await confirmingXdp(members, () =>
      interleave(members, turns, ({ running }) => measure(running, upstream, rate, settings)),
    );
    const heading = `${rate.toLocaleString("en-US")} random names a second`;
    sections.push(figures(heading, measured, COLUMNS), ...notes);
    series.push(...measured.map((each) => ({ ...each, name: `${each.name}: ${heading}` })));
  }
  return { markdown: sections.join("\n\n"), series };
}

export const flood: Scenario = (settings) =>
  compare("A bystander during a flood", [...resolvers(settings), ...DNSDISTS], settings);

export const vethFlood: Scenario = (settings) => {
  const servers = overVeth([...resolvers(settings), ...WITH_XDP, ...DNSDISTS], settings.cores);
  return compare("A bystander during a flood over veth", servers, settings);
};
