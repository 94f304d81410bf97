/** Reads the files of local names once, and is then ended. */
import { Problems } from "../config/problems.ts";
import { loadLocalNames } from "../policy/local/load.ts";
import { limitPipeWait } from "../system/files.ts";
import type { LocalNamesOrder, LocalNamesResult } from "./local-names.ts";

declare const self: Worker;

self.onmessage = ({ data }: MessageEvent<LocalNamesOrder>): void => {
  limitPipeWait(data.pipeWaitMs);
  const problems = new Problems(data.configFile);
  const names = loadLocalNames(data.settings, problems);
  Bun.gc(true);
  self.postMessage({ names, errors: problems.errors, warnings: problems.warnings } satisfies LocalNamesResult);
};
