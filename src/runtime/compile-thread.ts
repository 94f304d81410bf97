/** Compiles lists once, and is then ended. */
import { compileLists } from "../policy/lists/compiler.ts";
import type { ListSpec } from "../policy/lists/types.ts";

declare const self: Worker;

self.onmessage = ({ data }: MessageEvent<{ specs: ListSpec[]; schedules: string[] }>): void => {
  self.postMessage(compileLists(data.specs, data.schedules));
};
