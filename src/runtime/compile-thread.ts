/** Compiles lists once, and is then ended. */
import { compileLists } from "../policy/lists/compiler.ts";
import type { ListSpec } from "../policy/lists/types.ts";

declare const self: Worker;

self.onmessage = ({ data }: MessageEvent<{ specs: ListSpec[]; schedules: string[] }>): void => {
  const compiled = compileLists(data.specs, data.schedules);
  Bun.gc(true);
  self.postMessage(compiled);
};
