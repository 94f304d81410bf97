import type { Problems } from "../../../config/problems.ts";
import type { Config } from "../../../config/schema.ts";
import { type LocalNames, type LocalSettings, localSettingsOf } from "../../../policy/local/load.ts";
import { pipeWaitMs } from "../../../system/files.ts";
import { inThread } from "./compile.ts";

export interface LocalNamesJob {
  configFile: string;
  settings: LocalSettings;
  pipeWaitMs: number;
}

export interface LocalNamesResult {
  names: LocalNames;
  errors: string[];
  warnings: string[];
}

export async function compileLocalNames(config: Config, problems: Problems): Promise<LocalNames> {
  const settings = localSettingsOf(config);
  if (settings === undefined) return { cloaks: [] };
  const order: LocalNamesJob = { configFile: problems.configFile, settings, pipeWaitMs };
  const { names, errors, warnings } = await inThread<LocalNamesResult>("local-names", "the local names", order);
  for (const error of errors) problems.errors.push(error);
  for (const warning of warnings) problems.warnings.push(warning);
  return names;
}
