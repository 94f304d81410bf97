/** Turns a plugin's code into its hooks. */
import type { Plugin } from "./api.ts";
import type { PluginSpec } from "./load.ts";

const EXPORTS = ["setup", "pre", "post"] as const;

/** This thread's modules. The runtime never unloads one, so each is imported once however many reloads name it. */
const instances = new Map<string, { plugin: Plugin; setUpFor?: string }>();

export async function instantiate({ path, code, arguments: args, monitored }: PluginSpec): Promise<Plugin> {
  const key = Bun.SHA256.hash(JSON.stringify([path, code, args]), "hex");
  const instance = instances.get(key) ?? { plugin: await evaluate(code) };
  instances.set(key, instance);
  if (instance.setUpFor !== monitored) await instance.plugin.setup?.(args);
  instance.setUpFor = monitored;
  return instance.plugin;
}

async function evaluate(code: string): Promise<Plugin> {
  const url = URL.createObjectURL(new Blob([code], { type: "text/javascript" }));
  // The cast is checked below, as far as it can be before a hook is called.
  const module = (await import(url).finally(() => URL.revokeObjectURL(url))) as Plugin & { default?: Plugin };
  // CommonJS exports arrive as the default one.
  const plugin = EXPORTS.some((name) => name in module) ? module : (module.default ?? {});
  const odd = EXPORTS.find((name) => plugin[name] !== undefined && typeof plugin[name] !== "function");
  if (odd !== undefined) throw new Error(`its export '${odd}' is not a function`);
  if (!plugin.pre && !plugin.post) throw new Error("it exports no hook; export a function named 'pre' or 'post'");
  return plugin;
}
