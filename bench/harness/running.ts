/** Starts a server on its core, and watches it from outside. */
import { randomInt } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { statusField } from "./machine.ts";
import { firstAnswer } from "./probe.ts";
import { pinned, scratchFolder, track } from "./processes.ts";
import { floor, type Server } from "./servers.ts";

export interface Running extends AsyncDisposable {
  port: number;
  pid: number;
  /** From the start of the process to its first answer, which it must fetch from the upstream. */
  startMs: number;
  residentMegabytes(): number;
  /** The most that has been resident at once. */
  peakMegabytes(): number;
}

const megabytesOf = (pid: number, field: string): number => (parseInt(statusField(pid, field)) * 1024) / 1e6;

/** A loopback port free for UDP and TCP, below the range that the kernel hands to clients. */
async function freePort(): Promise<number> {
  for (let tries = 0; tries < 100; tries++) {
    const address = { hostname: "127.0.0.1", port: randomInt(10_000, 32_000) };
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
  const ports = { port: await freePort(), upstreamPorts };
  const cwd = scratchFolder();
  for (const [name, text] of Object.entries({ ...server.files(ports), log: "" })) writeFileSync(join(cwd, name), text);
  const log = Bun.file(join(cwd, "log"));

  const startedAt = performance.now();
  const child = track(Bun.spawn(pinned(core, server.command(ports)), { cwd, stdout: log, stderr: log }));
  const stop = async (): Promise<void> => {
    child.kill("SIGKILL");
    await child.exited;
  };
  if (!(await firstAnswer(ports.port, "A", () => child.exitCode === null && child.signalCode === null))) {
    await stop();
    throw new Error(`${server.name} gave no answer. Its output:\n${await log.text()}`);
  }
  return {
    port: ports.port,
    pid: child.pid,
    startMs: performance.now() - startedAt,
    residentMegabytes: () => megabytesOf(child.pid, "VmRSS"),
    peakMegabytes: () => megabytesOf(child.pid, "VmHWM"),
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
