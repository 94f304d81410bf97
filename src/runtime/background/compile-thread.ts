/** Compiles lists once, and is then ended. It answers `null` if they are unchanged. */
import { compileIfChanged } from "../../policy/lists/fingerprint.ts";
import { limitPipeWait } from "../../system/files.ts";
import type { CompileJob } from "../main/plan/compile.ts";
import { runOneJob } from "./one-job.ts";

runOneJob((order: CompileJob) => {
  limitPipeWait(order.pipeWaitMs);
  return compileIfChanged(order.specs, order.schedules, order.known) ?? null;
});
