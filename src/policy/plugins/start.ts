import type { Log } from "../../observe/log.ts";
import { messageOf } from "../../system/errors.ts";
import type { Heartbeat } from "../../system/heartbeat.ts";
import type { Plugin } from "./api.ts";
import { HookRunner } from "./hook-runner.ts";
import { type PluginSpec, START_MS, TOO_SLOW_TO_START } from "./load.ts";
import { instantiate } from "./module.ts";

export interface RunningPlugin {
  path: string;
  hooks: Plugin;
  runner: HookRunner;
}

export type Plugins = RunningPlugin[];

/** For one worker. A plugin that has not changed since the last call keeps its state. */
export async function startPlugins(specs: PluginSpec[], heartbeat: Heartbeat, log: Log): Promise<Plugins> {
  const plugins: Plugins = [];
  for (const [index, spec] of specs.entries()) {
    plugins.push({ path: spec.path, hooks: await start(spec), runner: new HookRunner(spec, index, heartbeat, log) });
  }
  return plugins;
}

async function start(spec: PluginSpec): Promise<Plugin> {
  const { promise: late, reject } = Promise.withResolvers<never>();
  const timer = setTimeout(reject, START_MS, TOO_SLOW_TO_START);
  try {
    return await Promise.race([instantiate(spec), late]);
  } catch (error) {
    throw new Error(`plugin ${spec.path}: ${messageOf(error)}`, { cause: error });
  } finally {
    clearTimeout(timer);
  }
}
