/** Chooses the upstream servers from `[static]` and `[sources]`. */
import { nearest } from "../../config/nearest.ts";
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import type { Server } from "../server.ts";
import { type Catalog, loadCatalog } from "./catalog.ts";
import type { Entry, Variant } from "./entry.ts";
import { exclusionOf } from "./filters.ts";
import { addressOf } from "./route.ts";
import { hasName, targetOf } from "./target.ts";

type Verdict =
  { kind: "usable"; server: Server } | { kind: "excluded"; reason: string } | { kind: "unlocatable"; host: string };

const LOOKUP_FIX = "set bootstrap_resolvers, or ignore_system_dns = false";

export interface Servers {
  /** Those that `server_names` and the filters choose. */
  defaults: Server[];
  /** Any entry, whatever chooses the defaults, as the same object each time. Throws the reason why it cannot be used. */
  named(name: string): Server;
}

/** Reads local files only. What is wrong goes to `problems`, and the result is of use only if that has no errors. */
export function loadServers(config: Config, problems: Problems): Servers {
  if (config.offline_mode)
    return {
      defaults: [],
      named: () => {
        throw new Error("offline_mode is true");
      },
    };
  const errorsBefore = problems.errors.length;
  const catalog = loadCatalog(config, problems);
  // A list that failed to load would make every name in it look misspelt.
  if (problems.errors.length === errorsBefore) checkNames(catalog, config, problems);
  const servers = choose(catalog, config, problems);
  if (servers.length === 0 && problems.errors.length === errorsBefore) {
    problems.error("server_names", `there is no server to ask; ${fixForNone(catalog, config)}`);
  }
  const known = new Map(servers.map((server) => [server.name, server]));
  const named = (name: string): Server => {
    const entry = find(catalog, name);
    const verdict = entry && judge(entry, config);
    if (verdict?.kind !== "usable") throw new Error(`'${name}' is not a usable server`);
    return known.getOrInsert(verdict.server.name, verdict.server);
  };
  return { defaults: servers, named };
}

function checkNames(catalog: Catalog, config: Config, problems: Problems): void {
  const known = [...catalog.values()].map((entry) => entry.name);
  for (const key of ["server_names", "disabled_server_names"] as const) {
    for (const name of config[key]) {
      const entry = find(catalog, name);
      if (entry === undefined) {
        const near = nearest(name, known);
        const hint = near === undefined ? "" : `; did you mean '${near}'?`;
        problems.warn(key, `'${name}' is not in [static] or in any source${hint}`);
      } else if (key === "disabled_server_names" && entry.origin === "static") {
        problems.warn(key, `applies to sources only; to drop '${name}', remove [${entry.key}] or set server_names`);
      }
    }
  }
}

function find(catalog: Catalog, name: string): Entry | undefined {
  return catalog.get(name.trim().toLowerCase());
}

function choose(catalog: Catalog, config: Config, problems: Problems): Server[] {
  const named = config.server_names.length > 0;
  const wanted = named ? new Set(config.server_names.flatMap((name) => find(catalog, name) ?? [])) : catalog.values();
  const servers: Server[] = [];
  const skipped: string[] = [];
  for (const entry of wanted) {
    const verdict = judge(entry, config);
    const isStatic = entry.origin === "static";
    if (verdict?.kind === "usable") {
      servers.push(verdict.server);
    } else if (verdict?.kind === "excluded") {
      if (isStatic) problems.error(entry.key, `${verdict.reason}; use a DNSCrypt or DoH server`);
      else if (named) problems.warn("server_names", `'${entry.name}' is left out: ${verdict.reason}`);
    } else if (verdict?.kind === "unlocatable") {
      const cause = `'${entry.name}' has no address, and nothing may look up ${verdict.host}; ${LOOKUP_FIX}`;
      if (isStatic || named) problems.error(isStatic ? entry.key : "server_names", cause);
      else skipped.push(entry.name);
    }
  }
  if (skipped.length > 0) {
    problems.warn(
      "sources",
      `skipped ${skipped.length} known only by host name, such as '${skipped[0]}'; ${LOOKUP_FIX}`,
    );
  }
  return servers;
}

/** An entry is one server: its first stamp that can be used. There is no verdict on an entry already in error. */
function judge(entry: Entry, config: Config): Verdict | undefined {
  if (entry.origin === "source" && hasName(config.disabled_server_names, entry.name)) {
    return { kind: "excluded", reason: "it is in disabled_server_names" };
  }
  const verdicts = entry.variants.map((variant) => judgeVariant(variant, entry, config));
  return verdicts.find(({ kind }) => kind === "usable") ?? verdicts.at(0);
}

function judgeVariant(variant: Variant, entry: Entry, config: Config): Verdict {
  const { route, claims } = variant;
  const target = targetOf(route, entry, config);
  if ("unsupported" in target) return { kind: "excluded", reason: target.unsupported };
  const reason = entry.origin === "source" ? exclusionOf(variant, config) : undefined;
  if (reason !== undefined) return { kind: "excluded", reason };
  if (addressOf(route) === undefined && !canLookUp(config)) return { kind: "unlocatable", host: route.endpoint.host };
  return { kind: "usable", server: { name: entry.name, validates: claims.dnssec, target } };
}

function canLookUp(config: Config): boolean {
  return config.bootstrap_resolvers.length > 0 || config.fallback_resolvers.length > 0 || !config.ignore_system_dns;
}

function fixForNone(catalog: Catalog, config: Config): string {
  if (catalog.size === 0) return "add a [static] entry or a source, or set offline_mode = true";
  if (config.server_names.length > 0) return "none of these names can be used";
  return "no entry of the sources passes the require_* and *_servers filters";
}
