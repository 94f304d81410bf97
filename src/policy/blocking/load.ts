/** From the configuration to list specifications and client groups, with every name in it checked. */
import type { Group, GroupList } from "../../clients/groups.ts";
import { nearest } from "../../config/nearest.ts";
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import type { Routes } from "../../upstreams/routes.ts";
import type { ListAction, ListSpec } from "../lists/types.ts";

type ClientTable = Config["clients"][string];

const DEFAULT_NAME = "default";
const EVERYONE: ClientTable = {
  match: [],
  devices: [],
  schedules: {},
  allow_only: false,
  safe_search: false,
  ids: [],
  roaming: false,
};

export function listSpecs(config: Config, problems: Problems): ListSpec[] {
  if (config.refused_code_in_responses) {
    problems.warn("refused_code_in_responses", "has no effect; write blocked_query_response = 'refused'");
  }
  for (const [name, { files, rules, url, refresh }] of Object.entries(config.lists)) {
    if (refresh !== undefined && url === undefined) problems.error(`lists.${name}.refresh`, "needs a url to fetch");
    if (url !== undefined && files.length !== 1) {
      problems.error(
        `lists.${name}.url`,
        "needs exactly one entry in files, where the download is saved, or none and a state_dir",
      );
    } else if (files.length + rules.length === 0) {
      problems.warn(`lists.${name}`, "is empty; give it files or rules");
    }
  }
  for (const { name } of dnscryptLists(config)) {
    if (Object.hasOwn(config.lists, name)) problems.error(`lists.${name}`, `[${name}] has this name; choose another`);
  }
  return allLists(config);
}

function allLists(config: Config): ListSpec[] {
  const named = Object.entries(config.lists).map(([name, { action, files, rules, exact }]) => {
    return { name, action, files, rules, exact };
  });
  return [...named, ...dnscryptLists(config)];
}

/** dnscrypt-proxy's tables, as lists under the tables' names. */
function dnscryptLists(config: Config): ListSpec[] {
  const tables: [string, ListAction, string | undefined][] = [
    ["blocked_names", "block", config.blocked_names.blocked_names_file],
    ["allowed_names", "allow", config.allowed_names.allowed_names_file],
    ["blocked_ips", "block", config.blocked_ips.blocked_ips_file],
    ["allowed_ips", "allow", config.allowed_ips.allowed_ips_file],
    ["blacklist", "block", config.blacklist.blacklist_file],
    ["whitelist", "allow", config.whitelist.whitelist_file],
    ["ip_blacklist", "block", config.ip_blacklist.blacklist_file],
  ];
  return tables.flatMap(([name, action, file]) =>
    file === undefined ? [] : { name, action, files: [file], rules: [], exact: false },
  );
}

/** The first group is `default`, whether or not it is written. */
export function loadGroups(config: Config, routes: Routes, problems: Problems): Group[] {
  const { [DEFAULT_NAME]: everyone = EVERYONE, ...others } = config.clients;
  const tables: [string, ClientTable][] = [[DEFAULT_NAME, everyone], ...Object.entries(others)];
  checkMatches(tables, problems);
  if (everyone === EVERYONE) warnOfListsForAll(config, problems);
  return tables.map(([name, client]) => {
    const key = `clients.${name}`;
    const { servers } = client;
    return {
      name,
      networks: client.match,
      devices: client.devices,
      ids: client.ids,
      roaming: client.roaming,
      lists: listsOf(key, client, config, problems),
      allowOnly: client.allow_only,
      safeSearch: client.safe_search,
      upstreamSet:
        (servers && problems.attempt(`${key}.servers`, () => routes.setOf(servers, "general"))) ??
        routes.routing.defaultSet,
    };
  });
}

/** Naming a list in a group looks as if it kept the list to that group. */
function warnOfListsForAll(config: Config, problems: Problems): void {
  const named = Object.values(config.clients).flatMap(({ lists = [], schedules }) => [
    ...lists,
    ...Object.keys(schedules),
  ]);
  const shared = allLists(config).filter(({ name }) => named.includes(name));
  if (shared.length === 0) return;
  const names = shared.map(({ name }) => `'${name}'`).join(", ");
  problems.warn(
    `clients.${DEFAULT_NAME}`,
    `is missing, so clients in no group get every list at all times, ${names} too; add it, with the lists meant for them`,
  );
}

function checkMatches(tables: [string, ClientTable][], problems: Problems): void {
  const owners = new Map<string, string>();
  for (const [name, { match, devices, ids, roaming }] of tables) {
    const key = `clients.${name}.match`;
    if (name !== DEFAULT_NAME && match.length + devices.length + ids.length === 0) {
      problems.error(key, "expected addresses or networks, such as ['192.0.2.16/28']; [clients.default] needs none");
    }
    if (roaming && ids.length === 0)
      problems.error(`clients.${name}.roaming`, "needs ids, by which to know its clients");
    const claim = (value: string, at: string, subject: string): void => {
      const owner = owners.getOrInsert(value, name);
      if (owner !== name) problems.error(at, `${subject} in [clients.${owner}] too; keep it in one group`);
    };
    for (const id of ids) claim(id, `clients.${name}.ids`, `'${id}' is`);
    match.forEach(({ address, bits }, index) => claim(`${address.join()}/${bits}`, `${key}[${index + 1}]`, "is"));
  }
}

function listsOf(key: string, client: ClientTable, config: Config, problems: Problems): GroupList[] {
  const known = allLists(config).map(({ name }) => name);
  // The exceptions in a downloaded block list would open an allow-only group to names that nobody chose for it.
  const usual = allLists(config).filter(({ action }) => action === "allow" || !client.allow_only);
  const used = client.lists ?? usual.map(({ name }) => name);
  const schedules = new Map(Object.entries(client.schedules));
  for (const name of used) checkName(`${key}.lists`, "list", name, known, problems);
  for (const [name, schedule] of schedules) {
    const at = `${key}.schedules.${name}`;
    checkName(at, "list", name, known, problems);
    checkName(at, "schedule", schedule, Object.keys(config.schedules), problems);
    if (known.includes(name) && !used.includes(name)) problems.error(at, `add '${name}' to this group's lists`);
  }
  return used.map((name) => ({ name, schedule: schedules.get(name) }));
}

function checkName(key: string, kind: string, name: string, known: string[], problems: Problems): void {
  if (known.includes(name)) return;
  const near = nearest(name, known);
  const fix = near === undefined ? `add [${kind}s.${name}]` : `did you mean '${near}'?`;
  problems.error(key, `there is no ${kind} named '${name}'; ${fix}`);
}
