/** The load tools in bench/tools, as functions. */
import { outputOf, pinned, toolPath } from "./processes.ts";
import { queriesSeenBy, type Running } from "./running.ts";
import type { Server } from "./servers.ts";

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

export interface Mixed extends Latency {
  /** Queries for names that are to be blocked. */
  blocked: number;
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

/** "absent" is even too, over names that must not exist. "many" is even too, and from all of `MANY_CLIENTS`. */
export type Order = "even" | "mix" | "absent" | "many";

/** As in tools/load.h. Each network is the third byte of a /24. */
export const MANY_CLIENTS = { clients: 1000, networks: [16, 17, 18, 19] };

export type Transport = "tcp" | "dot" | "doh";

export interface StreamLoad extends Load {
  transport: Transport;
  /** Queries in flight on each connection. */
  depth: number;
}

export interface Flood extends Omit<Load, "names"> {
  rate: number;
  content: "names" | "garbage";
}

export interface Flooding {
  /** Packets sent. */
  perSecond: number;
  /** The share of the time in which the server ran. */
  serverBusy: number;
}

/** Few enough to fit a socket buffer of the kernel's default size, so that no server loses queries to it. */
const IN_FLIGHT = 192;
const WARMING_SECONDS = 0.2;
/** A further unmeasured load, for every server alike, in which a JIT compiler finishes its work. */
const STEADYING_SECONDS = 1;
/** What the resolver's compiler needs, under the very load to be measured, to reach its last tier. */
export const JIT_SECONDS = 3;
/** The compiler goes by calls, not by time, so behind a slow upstream it needs longer than `JIT_SECONDS`. */
const JIT_QUERIES = 60_000;
const MOST_EXTRA_SECONDS = 7;
/** A peer has no compiler to wait for. */
const PEER_WARMING_SECONDS = 0.5;
const MAX_BURST_SECONDS = 10;
const WARMING_TIMEOUT_SECONDS = 60;

/** Names are numbered. Repeated ones stay below this number, and new ones count up from it. */
const FIRST_NEW_NAME = 1_000_000;
const nextNewName = new WeakMap<Running, number>();

/** The most names that the tools can tell apart. No server here caches a hundredth of them. */
export const ALL_NAMES = 10_000_000;
const queriesSent = new WeakMap<Running, number>();

/** How many queries `saturate` has sent to a server. */
export const queriesSentTo = (server: Running): number => queriesSent.get(server) ?? 0;

async function runTool<Result>(
  tool: string,
  core: number,
  server: Pick<Running, "port" | "pid" | "link">,
  args: (number | string)[],
): Promise<Result> {
  const command = [toolPath(tool), ...[server.port, server.pid, ...args].map(String)];
  // Each tool prints the fields that its caller names.
  return JSON.parse(await outputOf(pinned(core, server.link?.atLoadEnd(command) ?? command))) as Result;
}

/** As many queries as the server can take. Each load goes on from the name at which the last one stopped. */
export async function saturate(
  server: Running,
  { core, seconds, names }: Load,
  order: Order = "even",
): Promise<Throughput> {
  const first = queriesSentTo(server);
  const result = await runTool<Throughput>("saturate", core, server, [seconds, names, IN_FLIGHT, first, order]);
  queriesSent.set(server, first + result.good + result.bad + result.lost);
  return result;
}

export const warmingSeconds = ({ role }: Server): number => (role === "subject" ? JIT_SECONDS : PEER_WARMING_SECONDS);

/** Loads a server until its compiler, if it has one, has done its work. */
export async function warmCompiler(
  running: Running,
  server: Server,
  load: Omit<Load, "seconds">,
  order?: Order,
): Promise<void> {
  await saturate(running, { ...load, seconds: warmingSeconds(server) }, order);
  for (let extra = 0; server.role === "subject" && extra < MOST_EXTRA_SECONDS; extra++)
    if (queriesSentTo(running) < JIT_QUERIES) await saturate(running, { ...load, seconds: 1 }, order);
}

/** The Zipf mix at a fixed rate, from position `first` of its sequence on. */
export function paceMix(server: Running, { core, seconds, names }: Load, rate: number, first: number): Promise<Mixed> {
  return runTool("pace", core, server, [rate, Math.ceil(rate * seconds), first, names, "mix"]);
}

/** Queries from all of `MANY_CLIENTS` at a fixed rate, for the names from number `first` on. */
export function paceManyClients(
  server: Running,
  { core, seconds, names }: Load,
  rate: number,
  first: number = 0,
): Promise<Latency> {
  return runTool("pace", core, server, [rate, Math.ceil(rate * seconds), first, names, "many"]);
}

/** As many queries as the server can take over open connections. */
export function stream(server: Running, { core, seconds, names, depth, transport }: StreamLoad): Promise<Throughput> {
  const port = { tcp: server.port, dot: server.dotPort, doh: server.dohPort }[transport];
  return runTool("stream", core, { port, pid: server.pid }, [seconds, names, depth, transport]);
}

/** Packets at a fixed rate, from an address of their own, with no regard for replies. */
export function sendFlood(server: Running, { core, seconds, rate, content }: Flood): Promise<Flooding> {
  return runTool("flood", core, server, [seconds, rate, content]);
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
export async function warm(
  server: Running,
  upstream: Running,
  load: Load,
  send: typeof saturate = saturate,
  steadying: number = STEADYING_SECONDS,
): Promise<void> {
  const deadline = performance.now() + WARMING_TIMEOUT_SECONDS * 1000;
  for (let seconds = WARMING_SECONDS; performance.now() < deadline;) {
    const before = await queriesSeenBy(upstream);
    const { good, bad } = await send(server, { ...load, seconds });
    // Only a burst that asks every name shows that all are cached.
    if (good < load.names) seconds = Math.min(2 * seconds, MAX_BURST_SECONDS);
    else if (bad === 0 && (await queriesSeenBy(upstream)) === before) {
      return void (await send(server, { ...load, seconds: steadying }));
    }
  }
  throw new Error(`after ${WARMING_TIMEOUT_SECONDS} s of warming, not every query was answered from the cache`);
}

/** Each load starts before the last one ends, so that no reload falls into a gap. */
const LOAD_SECONDS = 1;
const LOAD_EVERY_MS = 950;

/** Keeps up a fixed rate for as long as `work` takes. */
export async function underLoad(
  server: Running,
  load: Omit<PacedLoad, "seconds">,
  work: () => Promise<void>,
): Promise<Latency[]> {
  const loads: Promise<Latency>[] = [];
  const failed = Promise.withResolvers<never>();
  const begin = (): void => {
    const next = pace(server, { ...load, seconds: LOAD_SECONDS });
    next.catch(failed.reject);
    loads.push(next);
  };
  begin();
  const timer = setInterval(begin, LOAD_EVERY_MS);
  await Promise.race([work(), failed.promise]).finally(() => clearInterval(timer));
  return Promise.all(loads);
}
