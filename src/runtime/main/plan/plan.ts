/** The configuration and every file that it names, read and verified. Loading binds nothing and sends nothing. */
import type { ListDate } from "../../../admin/control.ts";
import { loadConfig, Secrets } from "../../../config/load.ts";
import { Problems } from "../../../config/problems.ts";
import { type Config, UPSTREAM_KEYS } from "../../../config/schema.ts";
import { type Anchor, fingerprintOf } from "../../../dnssec/anchors.ts";
import { type Certificates, loadCertificates } from "../../../listeners/certificates.ts";
import type { Policy } from "../../../pipeline/stages.ts";
import { listSpecs, loadGroups } from "../../../policy/blocking/load.ts";
import { checkDevices } from "../../../policy/devices/load.ts";
import { checkFilters } from "../../../policy/filters/stages.ts";
import { formatHint } from "../../../policy/lists/formats/guess.ts";
import type { CompiledLists, ListSpec } from "../../../policy/lists/types.ts";
import { loadPlugins, type PluginSpec } from "../../../policy/plugins/load.ts";
import { loadRules } from "../../../policy/rules/load.ts";
import { checkRewrites } from "../../../policy/rules/signed-zones.ts";
import { loadServers, type Servers } from "../../../upstreams/catalog/servers.ts";
import { loopIn } from "../../../upstreams/loops.ts";
import { Routes } from "../../../upstreams/routes.ts";
import { loadKeys } from "../../../zones/updates/keys.ts";
import type { ZoneData } from "../../../zones/zone-data.ts";
import { loadAnchors, withOwnDomains } from "../../common/anchors.ts";
import { checkListenAddresses } from "../../common/listen-addresses.ts";
import { findUser, mayRead, type User } from "../privileges.ts";
import { listDates } from "../refresh/download-state.ts";
import { checkStateDirectory } from "../state.ts";
import { compileListsInThread, compileLocalNames, compileZones } from "./compile.ts";

/** Plain data, so that it can be sent to the workers. */
export interface Plan extends Policy {
  file: string;
  /** Sent along, since loading the schema for them would cost each worker half a megabyte. */
  upstreamKeys: (keyof Config)[];
  user: User | undefined;
  anchors: Anchor[];
  listSpecs: ListSpec[];
  listDates: ListDate[];
  certificates: Certificates;
  zones: ZoneData[];
  plugins: PluginSpec[];
  files: Map<string, string>;
  warnings: string[];
}

export const newGeneration = (): number => crypto.getRandomValues(new Int32Array(1))[0];

/** Throws a `ConfigError` that holds every error found. */
export async function loadPlan(file: string, problems: Problems = new Problems(file), running?: Plan): Promise<Plan> {
  const config = loadConfig(problems, Secrets.all);
  const { user_name: userName, state_dir: stateDirectory } = config;
  const specs = listSpecs(config, problems);
  const anchors = loadAnchors(config, problems);
  const servers = loadServers(config, problems);
  const trust = config.dnssec.validate ? trustOf(anchors, servers, config, file) : undefined;
  const routes = new Routes(servers, config, problems, trust);
  const plan: Plan = {
    file,
    generation: newGeneration(),
    config,
    upstreamKeys: UPSTREAM_KEYS,
    user: userName ? problems.attempt("user_name", () => findUser(userName)) : undefined,
    routing: routes.routing,
    anchors,
    groups: loadGroups(config, routes, problems),
    localNames: await compileLocalNames(config, problems),
    rules: loadRules(config, routes, problems),
    zones: await compileZones(config, problems),
    keys: loadKeys(config, problems),
    plugins: await loadPlugins(config, problems),
    certificates: loadCertificates(config, problems, running?.certificates),
    files: problems.files,
    listSpecs: specs,
    listDates: listDates(specs, config),
    lists: await loadLists(specs, config, problems, running?.lists),
    warnings: problems.warnings,
  };
  for (const path of problems.files.keys()) {
    if (plan.user === undefined || mayRead(plan.user, path)) continue;
    problems.warn("user_name", `'${userName}' may not read ${path}, so reloads and renewals will fail; let it`);
  }
  checkDevices(config, problems);
  checkListenAddresses(config, problems);
  checkRewrites(plan.rules, plan.zones, problems);
  checkFilters(config, problems);
  const loop = loopIn(plan.routing.servers.values(), config.listen_addresses);
  if (loop !== undefined) problems.error("listen_addresses", loop);
  if (stateDirectory !== undefined) problems.attempt("state_dir", () => checkStateDirectory(stateDirectory));
  problems.throwIfAny();
  return plan;
}

/** Forwarded domains are negative anchors, and set numbers depend on the anchors, so routes are read twice. */
function trustOf(anchors: Anchor[], servers: Servers, config: Config, file: string): string {
  const { routing } = new Routes(servers, config, new Problems(file));
  return fingerprintOf(withOwnDomains(anchors, config.zone, routing), config.dnssec.allow_sha1);
}

export async function loadLists(
  specs: ListSpec[],
  config: Config,
  problems: Problems,
  previous: CompiledLists | undefined,
): Promise<CompiledLists | undefined> {
  if (specs.length === 0) return undefined;
  const lists = await compileListsInThread(specs, Object.keys(config.schedules), previous);
  for (const { name, loaded, skipped, skips, errors } of lists.reports) {
    const key = Object.hasOwn(config.lists, name) ? `lists.${name}` : name;
    const fix = config.lists[name]?.url === undefined ? "" : "; `resolver lists update` downloads it";
    const { refresh, required } = config.lists[name] ?? {};
    if (refresh === undefined || required) {
      for (const error of errors) problems.error(key, error + fix);
      if (required && loaded + errors.length === 0) problems.error(key, `is required, and holds no rules${fix}`);
    } else if (errors.length > 0 || loaded === 0) {
      problems.warn(key, `${errors.at(0) ?? "it holds no rules"}; serving without it until it is downloaded`);
    }
    if (skipped === 0) continue;
    const [{ file, line, reason }] = skips;
    const hint = loaded === 0 ? formatHint(skips) : "";
    problems.warn(
      key,
      `${loaded} loaded, ${skipped} skipped, such as ${file}: line ${line}: ${reason}${hint}; see \`resolver lists --skipped\``,
    );
  }
  return lists;
}
