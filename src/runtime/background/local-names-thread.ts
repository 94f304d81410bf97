/** Reads the files of local names once, and is then ended. */
import { Problems } from "../../config/problems.ts";
import { loadLocalNames } from "../../policy/local/load.ts";
import { limitPipeWait } from "../../system/files.ts";
import type { LocalNamesJob, LocalNamesResult } from "../main/plan/local-names.ts";
import { runOneJob } from "./one-job.ts";

runOneJob((order: LocalNamesJob): LocalNamesResult => {
  limitPipeWait(order.pipeWaitMs);
  const problems = new Problems(order.configFile);
  const names = loadLocalNames(order.settings, problems);
  return { names, errors: problems.errors, warnings: problems.warnings };
});
