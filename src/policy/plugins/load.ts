/** Bundles each plugin and tries it out, so that a bad one is found before any worker depends on it. */
import { accessSync, constants, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import { messageOf } from "../../system/errors.ts";
import { chunksOf, refuseUtf16 } from "../../system/files.ts";
import { startThread } from "../../system/threads.ts";

/** For a module's top level and its `setup` together. */
export const START_MS = 5000;
export const TOO_SLOW_TO_START = `it did not start within ${START_MS / 1000} s`;

/** Plain data, so that it can be sent to the workers. */
export interface PluginSpec {
  path: string;
  /** The module with all that it imports. Workers run this, whatever has become of the files since. */
  code: string;
  arguments: string[];
  timeoutMs: number;
  /** Changes when a `monitor` file does. */
  monitored: string;
}

export async function loadPlugins(config: Config, problems: Problems): Promise<PluginSpec[]> {
  const specs: PluginSpec[] = [];
  for (const [index, { path, enabled, timeout, monitor, arguments: args }] of config.plugin.entries()) {
    if (!enabled) continue;
    try {
      const monitored = monitor.map((file) => problems.files.get(file)).join();
      const spec = { path, code: await bundle(path, problems), arguments: args, timeoutMs: timeout, monitored };
      await checkStart(spec);
      specs.push(spec);
    } catch (error) {
      problems.error(`plugin[${index + 1}]`, `${path}: ${messageOf(error)}`);
    }
  }
  return specs;
}

async function bundle(path: string, problems: Problems): Promise<string> {
  accessSync(path, constants.R_OK);
  if (!/\.[cm]?[jt]s$/.test(path)) throw new Error("expected a TypeScript or JavaScript file, ending in .ts or .js");
  if (!statSync(path).isFile()) throw new Error("it is not a regular file");
  refuseUtf16(path, Buffer.from(chunksOf(path).take(1).toArray().at(0) ?? []));
  const directory = JSON.stringify(dirname(path));
  const { success, logs, outputs, metafile } = await Bun.build({
    entrypoints: [path],
    target: "bun",
    define: { "import.meta.dir": directory, "import.meta.dirname": directory },
    metafile: true,
    throw: false,
  });
  for (const input of Object.keys(metafile?.inputs ?? {})) problems.dependsOn(resolve(input));
  if (success) return outputs[0].text();
  const { message, position } = logs.find(({ level }) => level === "error") ?? logs[0];
  if (position === null) throw new Error(message);
  const file = problems.dependsOn(position.file);
  // The fix may be a file that does not exist yet.
  problems.dependsOn(dirname(file));
  throw new Error(`${file === path ? "" : `${file}: `}line ${position.line}: ${message}`);
}

/** Starts the plugin in a thread that can be ended wherever it is. */
async function checkStart(spec: PluginSpec): Promise<void> {
  const thread = startThread("plugin-check");
  const { promise, resolve: settle } = Promise.withResolvers<string | null>();
  const timer = setTimeout(settle, START_MS, TOO_SLOW_TO_START);
  thread.onmessage = ({ data }: MessageEvent<string | null>): void => settle(data);
  thread.onerror = ({ message }): void => settle(/^\w*error: (.*)/im.exec(message)?.[1] ?? message);
  thread.addEventListener("close", () => settle("it exited while starting"));
  thread.postMessage(spec);
  const fault = await promise;
  clearTimeout(timer);
  thread.terminate();
  if (fault !== null) throw new Error(fault);
}
