/** Compiles lists once, and is then ended. It answers `null` if they are unchanged. */
import { compileIfChanged } from "../../policy/lists/fingerprint.ts";
import { limitPipeWait } from "../../system/files.ts";
import type { CompileOrder } from "../main/plan/compile.ts";
import { answerOneOrder } from "./one-order.ts";

answerOneOrder((order: CompileOrder) => {
  limitPipeWait(order.pipeWaitMs);
  return compileIfChanged(order.specs, order.schedules, order.known) ?? null;
});
