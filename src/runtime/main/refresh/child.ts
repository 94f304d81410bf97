/** Downloads run in a child process, so that the serving one connects to no web server and parses no reply of one. */
import { fileURLToPath } from "node:url";
import type { Config } from "../../../config/schema.ts";
import type { ListSpec } from "../../../policy/lists/types.ts";
import type { Routing } from "../../../upstreams/routes.ts";

/** The child reads no configuration, since the file may have been edited, or be unreadable for `user_name`. */
export interface DownloadRequest {
  config: Config;
  routing: Routing;
  specs: ListSpec[];
}

export interface Outcome {
  key: string;
  failed: boolean;
  text: string;
}

/** This very program, even after an upgrade has put another at its path. */
const OWN_PROGRAM = "/proc/self/exe";

/** Gives how the child ended, after it has reported on each list that it got to. */
export async function downloadInChild(
  request: DownloadRequest,
  report: (outcome: Outcome) => void,
  signal: AbortSignal,
): Promise<string> {
  const script = Bun.isStandaloneExecutable
    ? []
    : [
        "--no-env-file",
        "--no-install",
        "--config=/dev/null",
        fileURLToPath(new URL("../../../main.ts", import.meta.url)),
      ];
  const disconnected = Promise.withResolvers<void>();
  const child = Bun.spawn([OWN_PROGRAM, ...script, "refresh-child"], {
    argv0: process.argv0,
    // A small heap, since the child counts against the same memory limit.
    env: { ...process.env, BUN_OPTIONS: "--smol" },
    stdio: ["ignore", "ignore", "ignore"],
    ipc: report,
    onDisconnect: () => disconnected.resolve(),
    signal,
  });
  child.send(request);
  await Promise.all([child.exited, disconnected.promise]);
  return child.signalCode === null ? `status ${child.exitCode}` : String(child.signalCode);
}
