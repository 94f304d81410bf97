/** What the miss path costs by itself, one way of forwarding at a time. */
import { cpuPanel } from "../harness/chart.ts";
import { startEncrypted, startTls } from "../harness/encrypted.ts";
import { type Member, MISSES, type Saturation, takeTurns } from "../harness/group.ts";
import { ALL_NAMES, saturate, warm, warmCompiler, warmingSeconds } from "../harness/load.ts";
import { comparison } from "../harness/report.ts";
import type { Scenario, Series, Settings } from "../harness/rounds.ts";
import { type Running, start, startUpstream } from "../harness/running.ts";
import { BATCHED, dnsdist, eachBuild, resolver, type Server, unbound } from "../harness/servers.ts";

const CACHED_NAMES = 10_000;
const MANY_UPSTREAMS = 500;

const NO_CACHE = "cache = false";
const NO_PACKET_CACHE = 'getPool(""):unsetCache()';

interface Forwarder {
  server: Server;
  upstreamPorts: number[];
  /** It is asked names that it has cached, as a unit of cost. */
  hits?: boolean;
}

const forwardingTo = (servers: Server[], ...upstreamPorts: number[]): Forwarder[] =>
  servers.map((server) => ({ server, upstreamPorts }));

const dnsdists = (task: string, lua: string = ""): Server[] => [
  dnsdist(`dnsdist, batched, ${task}`, `${BATCHED}\n${lua}`),
  dnsdist(`dnsdist, unbatched, ${task}`, lua),
];

async function measure(forwarders: Forwarder[], upstream: Running, settings: Settings): Promise<Series<Saturation>[]> {
  const { load: core, server: serverCore } = settings.cores;
  await using stack = new AsyncDisposableStack();
  const members: (Member & { names: number })[] = [];
  for (const { server, upstreamPorts, hits } of forwarders) {
    const running = stack.use(await start(server, serverCore, ...upstreamPorts));
    const load = { core, seconds: warmingSeconds(server), names: hits ? CACHED_NAMES : ALL_NAMES };
    await (hits ? warm(running, upstream, load, saturate, load.seconds) : warmCompiler(running, server, load));
    members.push({ name: server.name, role: server.role, running, names: load.names });
  }
  return await takeTurns({ members, upstream }, settings, (running, seconds, { names }) =>
    saturate(running, { core, seconds, names }),
  );
}

export const plainMiss: Scenario = async (settings) => {
  await using upstream = await startUpstream(settings.cores.load);
  const servers = [...eachBuild(resolver("resolver", NO_CACHE), settings), ...dnsdists("no cache", NO_PACKET_CACHE)];
  const series = await measure(forwardingTo(servers, upstream.port), upstream, settings);
  return {
    markdown: `## A plain miss\n\n${comparison("With no cache on either side", series, MISSES)}`,
    series,
    chart: cpuPanel("Misses, forwarded over UDP", series),
  };
};

export function encryptedMiss(protocol: "DNSCrypt" | "DoH"): Scenario {
  return async (settings) => {
    await using upstream = await startUpstream(settings.cores.load);
    await using encrypted = await startEncrypted(upstream, settings.cores.load);
    const subject = resolver("resolver", `${NO_CACHE}\n[static.encrypted]\n${encrypted.entries[protocol]}`);
    const units = forwardingTo(dnsdists("cached"), upstream.port).map((forwarder) => ({ ...forwarder, hits: true }));
    const series = await measure([...forwardingTo(eachBuild(subject, settings)), ...units], upstream, settings);
    const table = comparison("With no cache, as multiples of dnsdist's cached query", series, MISSES);
    return { markdown: `## A ${protocol} miss\n\n${table}`, series };
  };
}

export const tlsMiss: Scenario = async (settings) => {
  await using upstream = await startUpstream(settings.cores.load);
  await using tls = await startTls(upstream, settings.cores.load);
  const forwarders = [
    ...forwardingTo(eachBuild(resolver("resolver", `[static.encrypted]\n${tls.entry}`), settings)),
    ...forwardingTo([unbound("Unbound", "tls-upstream: yes")], tls.port),
  ];
  const series = await measure(forwarders, upstream, settings);
  const table = comparison("With a cache on both sides, since Unbound's cannot be turned off", series, MISSES);
  return { markdown: `## A DoT miss\n\n${table}`, series };
};

export const manyUpstreams: Scenario = async (settings) => {
  await using upstream = await startUpstream(settings.cores.load);
  const withUpstreams = (count: number): Server[] => {
    const tables = Array.from({ length: count }, (_, n) => `[static.s${n}]\nurl = 'udp://127.0.0.1:${upstream.port}'`);
    return eachBuild(resolver(`${count} listed`, [NO_CACHE, ...tables].join("\n")), settings);
  };
  const [many, one] = [withUpstreams(MANY_UPSTREAMS), withUpstreams(1)];
  const series = await measure(forwardingTo([...many, ...one]), upstream, settings);
  const tables = many.map(({ name }, build) =>
    comparison(name, [series[build], { ...series[many.length + build], role: "peer" }], MISSES),
  );
  const method = "With no cache. Every entry leads to the same server, and has its own sockets and health.";
  return { markdown: [`## A plain miss with ${MANY_UPSTREAMS} upstreams`, method, ...tables].join("\n\n"), series };
};
