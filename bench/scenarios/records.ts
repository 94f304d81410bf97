/** What many local records cost beside Unbound: time to load, memory after a reload, and silence during it. */
import { awaitHost } from "../harness/probe.ts";
import { AUTH_ZONE, hostAt, hostsFile, localData, masterFiles, ORIGIN } from "../harness/records.ts";
import { type Source, ZONE, ZONE_OVERHEAD } from "../harness/records.ts";
import { type Column, figures } from "../harness/report.ts";
import { interleave, type Scenario, type Settings } from "../harness/rounds.ts";
import { cpuMillisOf, type Memory, type Running, start, startUpstream } from "../harness/running.ts";
import { resolver, type Server, unbound } from "../harness/servers.ts";

const RECORDS = 1_000_000;
const SMALL_ZONES = 10_000;
const SMALL_ZONE_RECORDS = 10;
/** Time for the thread that compiled the records to end, and for the old ones to be collected. */
const SETTLE_MS = 3000;
const HEALTH_PAUSE_MS = 10;
const HEALTH_TIMEOUT_MS = 60_000;
const ADDED = { label: "added", address: "192.0.2.99" };

interface Case extends Pick<Server, "name" | "role"> {
  zones: number;
  /** For each zone. */
  hosts: number;
  records: number;
  write(hosts: number, zones: number): Source;
  server(settings: string): Server;
}

interface Run extends Memory {
  startMs: number;
  startCpuMs: number;
  /** The longest wait for `/healthz`, which Unbound lacks. */
  healthMs: number;
}

interface Cost extends Run {
  bytesPerRecord: number;
}

const COLUMNS: Column<Cost>[] = [
  { title: "First answer ms", of: ({ startMs }) => startMs, kind: "lower is better" },
  { title: "CPU ms until then", of: ({ startCpuMs }) => startCpuMs, kind: "lower is better" },
  { title: "Bytes a record", of: ({ bytesPerRecord }) => bytesPerRecord, kind: "lower is better" },
  { title: "Resident MB", of: ({ resident }) => resident, kind: "lower is better" },
  { title: "Peak MB", of: ({ peak }) => peak, kind: "lower is better" },
];
const HEALTH: Column<Cost> = { title: "Slowest /healthz ms", of: ({ healthMs }) => healthMs, kind: "lower is better" };

/** The port that would be for DoH is free. */
function ours(name: string, workers: number): Pick<Case, "name" | "role" | "server"> {
  const admin = (port: number): string => `[admin]\nlisten_address = '127.0.0.1:${port}'`;
  return {
    name: `${name}, ${workers} ${workers === 1 ? "worker" : "workers"}`,
    role: "subject",
    server: (settings) => resolver(name, ({ dohPort }) => `${settings}\n${admin(dohPort)}`, workers),
  };
}

function theirs(form: string): Pick<Case, "name" | "role" | "server"> {
  const name = `Unbound, ${form}`;
  return { name, role: "peer", server: (settings) => unbound(name, settings) };
}

const sized = (zones: number, records: number): Pick<Case, "zones" | "hosts" | "records"> => ({
  zones,
  hosts: records - ZONE_OVERHEAD,
  records: zones * records,
});
const inZones: Case["write"] = (hosts, zones) => masterFiles(ZONE, hosts, zones);
const inAuthZones: Case["write"] = (hosts, zones) => masterFiles(AUTH_ZONE, hosts, zones);

const LARGE = sized(1, RECORDS);
const LARGE_CASES: Case[] = [
  ...[1, 4].map((workers) => ({ ...ours("zone", workers), ...LARGE, write: inZones })),
  ...[1, 4].map((workers) => ({ ...ours("hosts file", workers), ...LARGE, hosts: RECORDS / 2, write: hostsFile })),
  { ...theirs("local-data"), ...LARGE, write: localData },
  { ...theirs("auth-zone"), ...LARGE, write: inAuthZones },
];

const MANY = sized(SMALL_ZONES, SMALL_ZONE_RECORDS);
const SMALL_CASES: Case[] = [
  { ...ours("one zone", 1), ...sized(1, MANY.records), write: inZones },
  ...[1, 4].map((workers) => ({ ...ours("small zones", workers), ...MANY, write: inZones })),
  { ...theirs("small auth-zones"), ...MANY, write: inAuthZones },
];

async function slowestHealthCheck({ dohPort }: Running, isOver: () => boolean): Promise<number> {
  let slowest = 0;
  while (!isOver()) {
    const began = performance.now();
    const signal = AbortSignal.timeout(HEALTH_TIMEOUT_MS);
    const response = await fetch(`http://127.0.0.1:${dohPort}/healthz`, { signal });
    if (!response.ok) throw new Error(`/healthz gave status ${response.status}`);
    await response.arrayBuffer();
    slowest = Math.max(slowest, performance.now() - began);
    await Bun.sleep(HEALTH_PAUSE_MS);
  }
  return slowest;
}

/** The reload adds a host, so it cannot be skipped, and the host's answer shows that it is over. */
async function run(each: Case, hosts: number, zones: number, { cores }: Settings): Promise<Run> {
  const source = each.write(hosts, zones);
  await using upstream = await startUpstream(cores.load);
  await using running = await start(each.server(source.settings), cores.server, upstream.port);
  const startCpuMs = cpuMillisOf(running.pid);
  const last = hostAt(hosts - 1);
  await awaitHost(running.port, `${last.label}.${ORIGIN}`, last.address);
  await Bun.sleep(SETTLE_MS / 10);

  let isOver = false;
  const reload = async (): Promise<void> => {
    source.add(ADDED);
    process.kill(running.pid, "SIGHUP");
    await awaitHost(running.port, `${ADDED.label}.${ORIGIN}`, ADDED.address);
    await Bun.sleep(SETTLE_MS);
  };
  const [healthMs] = await Promise.all([
    each.role === "subject" ? slowestHealthCheck(running, () => isOver) : NaN,
    reload().finally(() => (isOver = true)),
  ]);
  return { ...running.memory(), startMs: running.startMs, startCpuMs, healthMs };
}

/** Memory is counted from that of the same server with one host, after the same reload. */
async function measure(each: Case, settings: Settings): Promise<Cost> {
  const bare = await run(each, 1, 1, settings);
  const full = await run(each, each.hosts, each.zones, settings);
  return { ...full, bytesPerRecord: ((full.resident - bare.resident) * 1e6) / each.records };
}

function scenario(title: string, cases: Case[]): Scenario {
  return async (settings) => {
    const series = await interleave(cases, settings.rounds, (each) => measure(each, settings));
    const [subjects, peers] = ["subject", "peer"].map((wanted) => series.filter(({ role }) => role === wanted));
    const markdown = [
      `## ${title}`,
      figures("The resolver, after a reload", subjects, [...COLUMNS, HEALTH]),
      figures("Unbound, after a reload", peers, COLUMNS),
    ].join("\n\n");
    return { markdown, series };
  };
}

export const records = scenario(`${RECORDS.toLocaleString("en-US")} local records`, LARGE_CASES);
export const smallZones = scenario(
  `${SMALL_ZONES.toLocaleString("en-US")} zones of ${SMALL_ZONE_RECORDS} records`,
  SMALL_CASES,
);
