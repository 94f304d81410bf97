/** The host: which cores to use, and what to say about it beside the figures. */
import { readFileSync } from "node:fs";
import { cpus, release } from "node:os";
import { outputOf, RESOLVER } from "./processes.ts";

export interface Cores {
  server: number;
  /** Also runs the upstream and this program. */
  load: number;
}

export function statusField(pid: number, field: string): string {
  const value = new RegExp(`^${field}:\\s*(.+)$`, "m").exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1];
  if (value === undefined) throw new Error(`process ${pid} has no ${field}: it has ended`);
  return value;
}

/** Expands a kernel CPU list such as "0-3,8". */
function cpusIn(list: string): number[] {
  return list.split(",").flatMap((range) => {
    const [first, last = first] = range.split("-").map(Number);
    return Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
  });
}

/** Picks two of the allowed CPUs, on separate physical cores if it can, and moves this program off the server's. */
export async function claimCores(): Promise<Cores> {
  const [load, ...others] = cpusIn(statusField(process.pid, "Cpus_allowed_list"));
  if (others.length === 0) throw new Error("the benchmark needs two CPUs: one for the server, one for the load");
  const siblings = cpusIn(readFileSync(`/sys/devices/system/cpu/cpu${load}/topology/thread_siblings_list`, "utf8"));
  const separate = others.find((cpu) => !siblings.includes(cpu));
  if (separate === undefined) console.warn("The server and the load share a physical core, which slows both.");
  await outputOf(["taskset", "--all-tasks", "--cpu-list", "--pid", String(load), String(process.pid)]);
  return { server: separate ?? others[0], load };
}

async function versionOf(...command: string[]): Promise<string> {
  return /\d+\.\d+\.\d+/.exec(await outputOf(command))?.[0] ?? "unknown";
}

export async function describeMachine(): Promise<Record<string, string>> {
  return {
    CPU: cpus()[0].model,
    Linux: release(),
    resolver: await versionOf(RESOLVER, "--version"),
    Bun: Bun.version,
    dnsdist: await versionOf("dnsdist", "--version"),
    Unbound: await versionOf("unbound", "-V"),
  };
}
