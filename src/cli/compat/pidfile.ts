import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import type { Log } from "../../observe/log.ts";
import { PREDECESSOR } from "../../runtime/main/inherit.ts";
import { messageOf } from "../../system/errors.ts";

/**
 * Writes the process ID now, and removes it on exit unless a successor has written its own. Returns a way to write
 * it again, for when that successor was killed.
 */
export function keepPidFile(file: string, log: Log): (() => void) | undefined {
  const ours = `${process.pid}\n`;
  const read = (): string | undefined => (existsSync(file) ? readFileSync(file, "utf8") : undefined);
  let earlier: string | undefined;
  try {
    earlier = read();
    writeFileSync(file, ours, { mode: 0o644 });
  } catch (error) {
    const problem = `cannot write the PID file: ${messageOf(error)}`;
    // A successor starts without the privileges that made the file, and must serve all the same.
    if (process.env[PREDECESSOR] !== undefined) return void log.warn(problem);
    throw new Error(problem, { cause: error });
  }
  process.once("exit", (status) => {
    try {
      if (read() !== ours) return;
      // After a failed start, the process that was there before is still the one that serves.
      if (status !== 0 && earlier !== undefined && isRunning(earlier)) writeFileSync(file, earlier);
      else rmSync(file);
    } catch (error) {
      log.warn(`cannot remove the PID file: ${messageOf(error)}`);
    }
  });
  return () => {
    if (read() !== ours) writeFileSync(file, ours);
  };
}

function isRunning(pid: string): boolean {
  return Number(pid) !== process.pid && existsSync(`/proc/${Number(pid)}`);
}
