/** Starts a server on its core, and watches it from outside. */
import { randomInt } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { statusField } from "./machine.ts";
import { firstAnswer } from "./probe.ts";
import { pinned, scratchFolder, track } from "./processes.ts";
import { floor, type Ports, type Server } from "./servers.ts";
import { makeLink } from "./veth.ts";

/** In megabytes. */
export interface Memory {
  resident: number;
  /** The part that is private to the process. */
  anonymous: number;
  /** The part that maps files, such as the program itself. The kernel can share it, and drop it. */
  fileBacked: number;
  /** The most that has been resident at once. */
  peak: number;
}

export interface Running extends Ports, Pick<Server, "xdp">, AsyncDisposable {
  pid: number;
  /** From the start of the process to its first answer, which it must fetch from the upstream. */
  startMs: number;
  memory(): Memory;
  descriptors(): number;
  /** All that it has printed. */
  output(): string;
}

export const megabytesOf = (pid: number, field: string): number => (parseInt(statusField(pid, field)) * 1024) / 1e6;

const CLOCK_TICK_MS = 10;

/** User and kernel time so far, of all its threads, those that have ended too. See proc(5). */
export function cpuMillisOf(pid: number): number {
  const [user, kernel] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11);
  return (Number(user) + Number(kernel)) * CLOCK_TICK_MS;
}

const takenPorts = new Set<number>();

/** A loopback port free for UDP and TCP, below the range that the kernel hands to clients. */
export async function freePort(): Promise<number> {
  for (let tries = 0; tries < 100; tries++) {
    const address = { hostname: "127.0.0.1", port: randomInt(10_000, 32_000) };
    if (takenPorts.has(address.port)) continue;
    takenPorts.add(address.port);
    try {
      Bun.listen({ ...address, socket: { data() {} } }).stop(true);
      (await Bun.udpSocket(address)).close();
      return address.port;
    } catch {
      continue;
    }
  }
  throw new Error("no free port");
}

export async function start(server: Server, core: number, ...upstreamPorts: number[]): Promise<Running> {
  const link = server.veth && (await makeLink(server.veth));
  const ports = { port: await freePort(), dotPort: await freePort(), dohPort: await freePort(), upstreamPorts, link };
  const cwd = scratchFolder();
  for (const [name, text] of Object.entries({ ...server.files(ports), log: "" })) writeFileSync(join(cwd, name), text);
  const log = Bun.file(join(cwd, "log"));

  const startedAt = performance.now();
  const child = track(Bun.spawn(pinned(core, server.command(ports)), { cwd, stdout: log, stderr: log }));
  const stop = async (): Promise<void> => {
    child.kill("SIGKILL");
    await child.exited;
    await link?.[Symbol.asyncDispose]();
  };
  if (!(await firstAnswer(ports.port, "A", () => child.exitCode === null && child.signalCode === null))) {
    await stop();
    throw new Error(`${server.name} gave no answer. Its output:\n${await log.text()}`);
  }
  if (link) console.warn(`  ${server.name}: process ${child.pid}, receiving thread ${link.receiver}, core ${core}`);
  return {
    ...ports,
    xdp: server.xdp,
    pid: child.pid,
    startMs: performance.now() - startedAt,
    memory: () => ({
      resident: megabytesOf(child.pid, "VmRSS"),
      anonymous: megabytesOf(child.pid, "RssAnon"),
      fileBacked: megabytesOf(child.pid, "RssFile"),
      peak: megabytesOf(child.pid, "VmHWM"),
    }),
    descriptors: () => readdirSync(`/proc/${child.pid}/fd`).length,
    output: () => readFileSync(join(cwd, "log"), "utf8"),
    [Symbol.asyncDispose]: stop,
  };
}

export const startUpstream = (core: number): Promise<Running> => start(floor, core);

/** How many A queries have reached one of the C servers, which ends its answer to a NULL query with that count. */
export async function queriesSeenBy(upstream: Running): Promise<number> {
  const reply = await firstAnswer(upstream.port, "NULL");
  if (!reply) throw new Error("the upstream has stopped answering");
  return reply.readUInt32BE(reply.length - 4);
}
