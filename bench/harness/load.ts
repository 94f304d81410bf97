/** The load tools in bench/tools, as functions. */
import { outputOf, pinned, toolPath } from "./processes.ts";
import { queriesSeenBy, type Running } from "./running.ts";

interface Outcome {
  good: number;
  bad: number;
  lost: number;
  /** The server's CPU time for each good reply. */
  cpuMicros: number;
}

export interface Throughput extends Outcome {
  perSecond: number;
}

/** Percentiles are in microseconds. */
export interface Latency extends Outcome {
  p50: number;
  p99: number;
  p999: number;
}

export interface Load {
  core: number;
  seconds: number;
  /** How many names to cycle through. */
  names: number;
}

export interface PacedLoad extends Omit<Load, "names"> {
  rate: number;
  /** With "new", no name is asked twice, nor is one that an earlier load asked. */
  names: number | "new";
}

/** Few enough to fit a socket buffer of the kernel's default size, so that no server loses queries to it. */
const IN_FLIGHT = 192;
const WARMING_SECONDS = 0.2;
/** A further unmeasured load, for every server alike, in which a JIT compiler finishes its work. */
const STEADYING_SECONDS = 1;
const MAX_WARMING_BURSTS = 25;

/** Names are numbered. Repeated ones stay below this number, and new ones count up from it. */
const FIRST_NEW_NAME = 1_000_000;
const nextNewName = new WeakMap<Running, number>();

async function runTool<Result>(tool: string, core: number, server: Running, args: number[]): Promise<Result> {
  const command = [toolPath(tool), ...[server.port, server.pid, ...args].map(String)];
  // Each tool prints the fields that its caller names.
  return JSON.parse(await outputOf(pinned(core, command))) as Result;
}

/** As many queries as the server can take. */
export function blast(server: Running, { core, seconds, names }: Load): Promise<Throughput> {
  return runTool("blast", core, server, [seconds, names, IN_FLIGHT]);
}

/** Queries at a fixed rate. */
export function pace(server: Running, { core, seconds, rate, names }: PacedLoad): Promise<Latency> {
  const count = Math.ceil(rate * seconds);
  if (names !== "new") return runTool("pace", core, server, [rate, count, 0, names]);
  const first = nextNewName.get(server) ?? FIRST_NEW_NAME;
  nextNewName.set(server, first + count);
  return runTool("pace", core, server, [rate, count, first, count]);
}

/** Loads the server until it answers every name without asking the upstream. */
export async function warm(server: Running, upstream: Running, load: Load): Promise<void> {
  for (let burst = 0; burst < MAX_WARMING_BURSTS; burst++) {
    const before = await queriesSeenBy(upstream);
    const { good, bad, lost } = await blast(server, { ...load, seconds: WARMING_SECONDS });
    if (good >= load.names && bad + lost === 0 && (await queriesSeenBy(upstream)) === before) {
      return void (await blast(server, { ...load, seconds: STEADYING_SECONDS }));
    }
  }
  throw new Error(`after ${MAX_WARMING_BURSTS} bursts of warming, not every query was answered from the cache`);
}
