/** Starts one plugin, reports its fault or `null`, and is then ended. */
import type { PluginSpec } from "../../policy/plugins/load.ts";
import { instantiate } from "../../policy/plugins/module.ts";
import { messageOf } from "../../system/errors.ts";

declare const self: Worker;

self.onmessage = async ({ data }: MessageEvent<PluginSpec>): Promise<void> => {
  self.postMessage(await instantiate(data).then(() => null, messageOf));
};
