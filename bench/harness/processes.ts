/** Child processes and scratch folders. None outlives the benchmark, however it ends. */
import { mkdtempSync, rmSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";

const DIST = join(import.meta.dir, "../../dist");
const COMMAND_TIMEOUT_MS = 90_000;

export const RESOLVER = join(DIST, "resolver");
export const toolPath = (name: string): string => join(DIST, "bench", name);

const children = new Set<Bun.Subprocess>();
const scratch = mkdtempSync(join(tmpdir(), "resolver-bench-"));

process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
  rmSync(scratch, { recursive: true, force: true });
});
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
}

export const scratchFolder = (): string => mkdtempSync(join(scratch, "server-"));

/** `taskset` replaces itself with the command, so the process id is the command's. */
export const pinned = (core: number, command: string[]): string[] => ["taskset", "-c", String(core), ...command];

export function track<Child extends Bun.Subprocess>(child: Child): Child {
  children.add(child);
  void child.exited.then(() => children.delete(child));
  return child;
}

/** Runs a command to its end, and returns what it printed. */
export async function outputOf(command: string[]): Promise<string> {
  const child = track(Bun.spawn(command, { stdout: "pipe", stderr: "pipe", timeout: COMMAND_TIMEOUT_MS }));
  const [output, errors, status] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  if (status !== 0) throw new Error(`${command.join(" ")} ended with status ${status}: ${errors.trim()}`);
  return output;
}
