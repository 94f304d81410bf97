import type { Problems } from "../../../config/problems.ts";
import type { Config } from "../../../config/schema.ts";
import type { ZoneData } from "../../../zones/zone-data.ts";
import { inThread } from "./compile.ts";

export interface ZonesJob extends Pick<Config, "zone"> {
  configFile: string;
}

export interface CompiledZones extends Pick<Problems, "errors" | "warnings" | "files"> {
  zones: ZoneData[];
}

export async function compileZones({ zone }: Config, problems: Problems): Promise<ZoneData[]> {
  if (zone.length === 0) return [];
  const order: ZonesJob = { zone, configFile: problems.configFile };
  const { zones, errors, warnings, files } = await inThread<CompiledZones>("zones", "the zones", order);
  for (const error of errors) problems.errors.push(error);
  for (const warning of warnings) problems.warnings.push(warning);
  for (const [path, version] of files) problems.files.getOrInsert(path, version);
  return zones;
}
