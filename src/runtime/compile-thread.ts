/** Compiles lists once, and is then ended. */
import { compileLists } from "../policy/lists/compiler.ts";
import { limitPipeWait } from "../system/files.ts";
import type { CompileOrder } from "./compile.ts";

declare const self: Worker;

self.onmessage = ({ data }: MessageEvent<CompileOrder>): void => {
  limitPipeWait(data.pipeWaitMs);
  const compiled = compileLists(data.specs, data.schedules);
  Bun.gc(true);
  self.postMessage(compiled);
};
