import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import { checkLoops, type Cloak, readCloaks } from "./cloak-rules.ts";
import { ExactBuilder, type ExactTable } from "./exact-builder.ts";
import { readCaptivePortals, readHosts } from "./files.ts";

/** The files of local names as plain data, which can be sent to a worker. */
export interface LocalNames {
  portals?: ExactTable;
  hosts?: ExactTable;
  cloaks: Cloak[];
  cloakReverse?: ExactTable;
}

export type LocalSettings = Pick<
  Config,
  "captive_portals" | "hosts_files" | "hosts_ttl" | "cloaking_rules" | "cloak_ttl" | "cloak_ptr"
>;

/** Undefined if they name no file. */
export function localSettingsOf(config: Config): LocalSettings | undefined {
  const { captive_portals, hosts_files, hosts_ttl, cloaking_rules, cloak_ttl, cloak_ptr } = config;
  if (captive_portals.map_file === undefined && hosts_files.length === 0 && cloaking_rules === undefined)
    return undefined;
  return { captive_portals, hosts_files, hosts_ttl, cloaking_rules, cloak_ttl, cloak_ptr };
}

export function loadLocalNames(settings: LocalSettings, problems: Problems): LocalNames {
  const portals = readCaptivePortals(settings.captive_portals.map_file, problems);
  const hosts = readHosts(settings.hosts_files, settings.hosts_ttl, problems);
  const reverse = settings.cloak_ptr ? new ExactBuilder(settings.cloak_ttl) : undefined;
  const cloaks = settings.cloaking_rules === undefined ? [] : readCloaks(settings.cloaking_rules, reverse, problems);
  checkLoops(
    cloaks,
    [portals, hosts].filter((names) => names !== undefined),
    problems,
  );
  return { portals, hosts, cloaks, cloakReverse: reverse?.build() };
}
