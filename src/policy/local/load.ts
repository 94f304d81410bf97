import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import { checkLoops, type Cloak, readCloaks } from "./cloak-rules.ts";
import { readCaptivePortals, readHosts } from "./files.ts";
import type { NamedEntry } from "./table.ts";

/** The files of local names as plain data, which can be sent to a worker. */
export interface LocalNames {
  portals: NamedEntry[];
  hosts: NamedEntry[];
  cloaks: Cloak[];
  cloakReverse: NamedEntry[];
}

export function loadLocalNames(config: Config, problems: Problems): LocalNames {
  const portals = readCaptivePortals(config.captive_portals.map_file, problems);
  const hosts = readHosts(config.hosts_files, problems);
  const { cloaks, reverse } =
    config.cloaking_rules === undefined ? { cloaks: [], reverse: [] } : readCloaks(config.cloaking_rules, problems);
  checkLoops(cloaks, [...portals, ...hosts], problems);
  return { portals, hosts, cloaks, cloakReverse: config.cloak_ptr ? reverse : [] };
}
