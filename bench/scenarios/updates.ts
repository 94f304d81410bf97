/** Whether a dynamic update costs more in a large zone, or among many dynamic records. Unbound takes no updates. */
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { awaitHost } from "../harness/probe.ts";
import { outputOf, pinned, scratchFolder, track } from "../harness/processes.ts";
import { masterFiles, ORIGIN, ZONE, ZONE_OVERHEAD } from "../harness/records.ts";
import { type Column, figures } from "../harness/report.ts";
import { interleave, type Scenario, type Settings } from "../harness/rounds.ts";
import { cpuMillisOf, freePort, type Running, start, startUpstream } from "../harness/running.ts";
import { resolver, type Server } from "../harness/servers.ts";

const WORKERS = 4;
/** Each is added by one update and deleted by the next, as an ACME challenge is. */
const NAMES = 250;
const RECORDS_PER_FILLING = 500;
const SETTLE_MS = 1500;
const ADDRESS = "192.0.2.7";
const SECRET = randomBytes(32).toString("base64");

interface Case extends Pick<Server, "name" | "role"> {
  records: number;
  dynamic: number;
  withRedis: boolean;
}

interface Cost {
  millis: number;
  cpuMillis: number;
  grownMegabytes: number;
  redisBytesPerDeletion: number;
}

const COLUMNS: Column<Cost>[] = [
  { title: "ms an update", of: ({ millis }) => millis, decimals: 2, kind: "lower is better" },
  { title: "CPU ms", of: ({ cpuMillis }) => cpuMillis, decimals: 2, kind: "lower is better" },
  { title: "Private MB grown", of: ({ grownMegabytes }) => grownMegabytes, decimals: 1, kind: "lower is better" },
  { title: "Redis bytes a deletion", of: (cost) => cost.redisBytesPerDeletion, kind: "lower is better" },
];

function caseOf(records: number, dynamic: number, withRedis: boolean): Case {
  const name = `${records.toLocaleString("en-US")} records and ${dynamic.toLocaleString("en-US")} dynamic ones`;
  return { name: withRedis ? `${name}, with Redis` : name, role: "subject", records, dynamic, withRedis };
}

const CASES = [
  caseOf(1000, 0, false),
  caseOf(1_000_000, 0, false),
  caseOf(1000, 9000, false),
  caseOf(1000, 0, true),
  caseOf(1000, 9000, true),
];

interface Redis extends AsyncDisposable {
  url: string;
  /** Of all that it stores. */
  bytes(): Promise<number>;
}

async function startRedis(core: number): Promise<Redis> {
  const port = await freePort();
  const command = ["redis-server", "--bind", "127.0.0.1", "--port", `${port}`, "--save", ""];
  const child = track(Bun.spawn(pinned(core, command), { cwd: scratchFolder(), stdout: "ignore" }));
  const url = `redis://127.0.0.1:${port}`;
  const client = new Bun.RedisClient(url);
  await client.connect();
  return {
    url,
    async bytes() {
      const keys = await client.keys("*");
      const sizes = await Promise.all(keys.map((key) => client.send("MEMORY", ["USAGE", key, "SAMPLES", "0"])));
      return sizes.reduce((sum: number, size) => sum + Number(size), 0);
    },
    async [Symbol.asyncDispose]() {
      client.close();
      child.kill("SIGKILL");
      await child.exited;
    },
  };
}

/** Sends the updates one after another, and gives the milliseconds that each took. */
async function nsupdate({ port }: Running, updates: string[]): Promise<number> {
  const script = join(scratchFolder(), "updates");
  const head = [`server 127.0.0.1 ${port}`, `zone ${ORIGIN}`, `key hmac-sha256:bench ${SECRET}`];
  writeFileSync(script, `${[...head, ...updates.map((update) => `${update}\nsend`)].join("\n")}\n`);
  const began = performance.now();
  await outputOf(["nsupdate", script]);
  return (performance.now() - began) / updates.length;
}

const adding = (label: string): string => `update add ${label}.${ORIGIN} 60 A ${ADDRESS}`;

function filling(count: number): string[] {
  return Array.from({ length: count / RECORDS_PER_FILLING }, (_, update) =>
    Array.from({ length: RECORDS_PER_FILLING }, (_, index) => adding(`kept-${update}-${index}`)).join("\n"),
  );
}

function addAndDelete(prefix: string): string[] {
  const labels = Array.from({ length: NAMES }, (_, index) => `${prefix}-${index}`);
  return labels.flatMap((label) => [adding(label), `update delete ${label}.${ORIGIN} A`]);
}

async function measure({ name, records, dynamic, withRedis }: Case, { cores }: Settings): Promise<Cost> {
  await using redis = withRedis ? await startRedis(cores.load) : undefined;
  const toml = `
    state_dir = '${scratchFolder()}'
    ${redis ? `[redis]\nurl = '${redis.url}'` : ""}
    [keys.bench]
    secret = '${SECRET}'
    ${masterFiles(ZONE, records - ZONE_OVERHEAD).settings}
    update_keys = ['bench']`;
  await using upstream = await startUpstream(cores.load);
  await using running = await start(resolver(name, toml, WORKERS), cores.server, upstream.port);
  await Bun.sleep(SETTLE_MS);
  await nsupdate(running, [...filling(dynamic), ...addAndDelete("warming"), adding("last")]);
  await awaitHost(running.port, `last.${ORIGIN}`, ADDRESS);

  const usage = async (): Promise<{ megabytes: number; redisBytes: number }> => {
    await Bun.sleep(SETTLE_MS);
    return { megabytes: running.memory().anonymous, redisBytes: (await redis?.bytes()) ?? 0 };
  };
  const before = await usage();
  const cpuBefore = cpuMillisOf(running.pid);
  const millis = await nsupdate(running, addAndDelete("measured"));
  const cpuMillis = (cpuMillisOf(running.pid) - cpuBefore) / (2 * NAMES);
  const after = await usage();
  return {
    millis,
    cpuMillis,
    grownMegabytes: after.megabytes - before.megabytes,
    redisBytesPerDeletion: (after.redisBytes - before.redisBytes) / NAMES,
  };
}

export const updates: Scenario = async (settings) => {
  const series = await interleave(CASES, settings.rounds, (each) => measure(each, settings));
  const heading = `${2 * NAMES} updates from nsupdate, with ${WORKERS} workers`;
  return { markdown: `## Dynamic updates\n\n${figures(heading, series, COLUMNS)}`, series };
};
