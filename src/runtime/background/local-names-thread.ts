/** Reads the files of local names once, and is then ended. */
import { Problems } from "../../config/problems.ts";
import { loadLocalNames } from "../../policy/local/load.ts";
import { limitPipeWait } from "../../system/files.ts";
import type { LocalNamesOrder, LocalNamesResult } from "../main/plan/local-names.ts";
import { answerOneOrder } from "./one-order.ts";

answerOneOrder((order: LocalNamesOrder): LocalNamesResult => {
  limitPipeWait(order.pipeWaitMs);
  const problems = new Problems(order.configFile);
  const names = loadLocalNames(order.settings, problems);
  return { names, errors: problems.errors, warnings: problems.warnings };
});
