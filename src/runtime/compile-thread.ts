/** Compiles lists once, and is then ended. It answers `null` if they are unchanged. */
import { compileIfChanged } from "../policy/lists/fingerprint.ts";
import { limitPipeWait } from "../system/files.ts";
import type { CompileOrder } from "./compile.ts";

declare const self: Worker;

self.onmessage = ({ data }: MessageEvent<CompileOrder>): void => {
  limitPipeWait(data.pipeWaitMs);
  const compiled = compileIfChanged(data.specs, data.schedules, data.known);
  Bun.gc(true);
  self.postMessage(compiled ?? null);
};
