/** Chooses the upstream servers from `[static]` and `[sources]`. */
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import type { Server } from "../server.ts";
import { type Catalog, findEntry, loadCatalog, notFound } from "./catalog.ts";
import type { CatalogEntry } from "./entry.ts";
import { UsabilityCheck } from "./usability.ts";
import { loadProxies } from "./proxy.ts";
import { checkRoutes } from "./relays.ts";
import { checkTuning } from "./tuning.ts";

export interface Servers {
  /** Those that `server_names` and the filters choose. */
  defaults: Server[];
  /** Any entry, whatever chooses the defaults, as the same object each time. Throws the reason why it cannot be used. */
  named(name: string): Server;
}

const LOOKUP_FIX = "set bootstrap_resolvers, or ignore_system_dns = false";

const NOT_VALIDATING =
  "does not claim to validate DNSSEC, and require_dnssec filters only sources; set validate = true in [dnssec]";

const OFFLINE: Servers = {
  defaults: [],
  named(name) {
    throw new Error(`'${name}' cannot be used: offline_mode is true`);
  },
};

/** Reads local files only. What is wrong goes to `problems`, and the result is of use only if that has no errors. */
export function loadServers(config: Config, problems: Problems): Servers {
  if (config.offline_mode) {
    loadProxies(config, problems); // Forwarding rules may still use one.
    return OFFLINE;
  }
  const errorsBefore = problems.errors.length;
  const catalog = loadCatalog(config, problems);
  // A list that failed to load would make every name in it look misspelt.
  if (problems.errors.length === errorsBefore) {
    checkNames(catalog, config, problems);
    checkRoutes(catalog, config, problems);
  }
  const check = new UsabilityCheck(catalog, config, problems);
  const defaults = choose(catalog, check, config, problems);
  if (defaults.length === 0 && problems.errors.length === errorsBefore) {
    problems.error("server_names", `there is no server to ask; ${fixForNone(catalog, config)}`);
  }
  checkTuning(defaults, config, problems);
  return { defaults, named: (name) => serverNamed(name, catalog, check) };
}

function serverNamed(name: string, catalog: Catalog, check: UsabilityCheck): Server {
  const entry = findEntry(catalog, name);
  if (entry === undefined) throw new Error(notFound(catalog, name));
  const filtered = check.filtered(entry);
  const usability = filtered?.kind === "usable" ? filtered : check.unfiltered(entry);
  if (usability?.kind === "usable") return usability.server;
  if (usability?.kind === "unlocatable") throw new Error(cannotLocate(entry, usability.host));
  throw new Error(`'${entry.name}' cannot be used: ${usability?.reason ?? `[${entry.key}] is in error`}`);
}

function checkNames(catalog: Catalog, config: Config, problems: Problems): void {
  for (const key of ["server_names", "disabled_server_names"] as const) {
    for (const name of config[key]) {
      const entry = findEntry(catalog, name);
      if (entry === undefined) {
        problems.warn(key, notFound(catalog, name));
      } else if (key === "disabled_server_names" && entry.origin === "static") {
        problems.warn(key, `applies to sources only; to drop '${name}', remove [${entry.key}] or set server_names`);
      }
    }
  }
}

function choose(catalog: Catalog, check: UsabilityCheck, config: Config, problems: Problems): Server[] {
  const named = config.server_names.length > 0;
  const wanted = named
    ? new Set(config.server_names.flatMap((name) => findEntry(catalog, name) ?? []))
    : catalog.values().filter((entry) => !isRelay(entry));
  const servers: Server[] = [];
  /** A list may have hundreds with the same fault, so those share a warning. */
  const skipped: { name: string; why: string; fix: string }[] = [];
  for (const entry of wanted) {
    const { name } = entry;
    const usability = check.filtered(entry);
    const isStatic = entry.origin === "static";
    const key = isStatic ? entry.key : "server_names";
    if (usability?.kind === "usable") {
      servers.push(usability.server);
      if (isStatic && config.require_dnssec && !config.dnssec.validate && !usability.server.validates)
        problems.warn(key, NOT_VALIDATING);
    } else if (usability?.kind === "unlocatable") {
      if (isStatic || named) problems.error(key, cannotLocate(entry, usability.host));
      else skipped.push({ name, why: "known only by host name", fix: LOOKUP_FIX });
    } else if (usability !== undefined) {
      if (isStatic && usability.kind !== "unrouted") problems.error(key, usability.reason);
      else if (isStatic || named) problems.warn(key, `'${name}' is left out: ${usability.reason}`);
      else if (usability.kind !== "excluded") skipped.push({ name, why: "that cannot be used", fix: usability.reason });
    }
  }
  for (const alike of Map.groupBy(skipped, ({ fix }) => fix).values()) {
    const [{ name, why, fix }] = alike;
    problems.warn("sources", `skipped ${alike.length} ${why}, such as '${name}'; ${fix}`);
  }
  return servers;
}

function isRelay({ variants }: CatalogEntry): boolean {
  return variants.at(0)?.route.protocol === "dnscrypt-relay";
}

function cannotLocate({ name }: CatalogEntry, host: string): string {
  return `'${name}' has no address, and nothing may look up ${host}; ${LOOKUP_FIX}`;
}

function fixForNone(catalog: Catalog, config: Config): string {
  if (catalog.size === 0) return "add a [static] entry or a source, or set offline_mode = true";
  if (config.server_names.length > 0) return "none of these names can be used";
  if (config.anonymized_dns.routes.length > 0)
    return "no server both passes the filters and can take its route in [anonymized_dns]";
  return "no entry of the sources passes the require_* and *_servers filters";
}
