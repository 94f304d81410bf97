/** AdGuard Home's filters, rewrites and clients. Older files keep the keys of `filtering` in `dns`. */
import { isIP } from "node:net";
import { parseNetwork } from "../../wire/address.ts";
import { parseMac } from "../devices.ts";
import type { AdGuardUpstreams } from "./adguard-upstreams.ts";
import { leaveOutInUse, listSource, plainDomain } from "./common.ts";
import { hostIs } from "./conditions.ts";
import { type TomlDraft, unlessEmpty } from "./draft.ts";
import type { Setting } from "./setting.ts";

const HOURS_PER_YEAR = 365 * 24;
const WITHOUT_EQUIVALENT = {
  "AdGuard's online lookups are not made; add a list of such names": "parental_enabled safebrowsing_enabled",
};
/** They tune the features above, or AdGuard Home's own storage. */
const IGNORED_KEYS = `parental_block_host safebrowsing_block_host safebrowsing_cache_size safesearch_cache_size
  parental_cache_size cache_time safe_fs_patterns max_http_size`.split(/\s+/);

function filteringOf(root: Setting): Setting {
  return root.get("filtering", "dns");
}

export function importFiltering(root: Setting, draft: TomlDraft, upstreams: AdGuardUpstreams): void {
  const filtering = filteringOf(root);
  const lists = importLists(root, draft);
  const protection = filtering.get("protection_enabled");
  const protects = protection.flag(true) || filtering.get("protection_disabled_until").given;
  if (!protects) protection.changed("it is off, so no group has any list or safe search");
  leaveOutInUse(filtering, { ...WITHOUT_EQUIVALENT, "the pause ends now": "protection_disabled_until" });
  for (const key of IGNORED_KEYS) filtering.get(key).skip();
  const policyOf = (owner: Setting): { lists: string[]; safe_search: true | undefined } => ({
    lists: owner.get("filtering_enabled").flag(owner === filtering) && protects ? lists : [],
    safe_search: (usesSafeSearch(owner) && protects) || undefined,
  });
  const everyone = policyOf(filtering);
  draft.table(["clients", "default"], everyone);
  leaveOutServices(filtering.get("blocked_services"));

  const clients = root.get("clients");
  for (const client of (clients.isTable ? clients.get("persistent") : clients).items()) {
    const selectors = selectorsOf(client.get("ids"));
    if (Object.values(selectors).every((items) => items === undefined)) {
      client.leaveOut("it has no address, MAC address or client ID");
      continue;
    }
    const usesGlobal = client.get("use_global_settings").flag();
    const own = policyOf(client);
    const name = client
      .get("name")
      .text("client")
      .replace(/^default$/i, "default-client");
    const servers = upstreams.forClient(client.get("upstreams"));
    draft.table(["clients", name], { ...selectors, ...(usesGlobal ? everyone : own), servers });
    if (!client.get("use_global_blocked_services").flag()) leaveOutServices(client.get("blocked_services"));
    for (const key of ["uid", "blocked_services", "upstreams_cache_enabled", "upstreams_cache_size"])
      client.get(key).skip();
    leaveOutInUse(client, {
      ...WITHOUT_EQUIVALENT,
      "rules with $ctag are skipped": "tags",
      "no client is kept out of logs or counts": "ignore_querylog ignore_statistics",
    });
  }
  if (clients.isTable) {
    leaveOutInUse(clients, { "clients are named only by devices.lease_files": "runtime_sources" });
  }
}

function usesSafeSearch(owner: Setting): boolean {
  const safeSearch = owner.get("safe_search");
  if (!safeSearch.get("enabled").flag(owner.get("safesearch_enabled").flag())) {
    safeSearch.skip();
    return false;
  }
  for (const engine of safeSearch.entries()) if (!engine.flag()) engine.leaveOut("safe_search covers every engine");
  return true;
}

function leaveOutServices(services: Setting): void {
  const ids = (services.isTable ? services.get("ids") : services).texts();
  if (ids.length > 0) services.leaveOut(`these are no longer blocked; add lists of their domains: ${ids.join(", ")}`);
  services.skip();
}

function selectorsOf(source: Setting): Record<"match" | "devices" | "ids", string[] | undefined> {
  const all = source.texts().map((id) => id.trim());
  return {
    match: unlessEmpty(all.filter((id) => parseNetwork(id))),
    devices: unlessEmpty(all.flatMap((id) => parseMac(id) ?? [])),
    ids: unlessEmpty(all.filter((id) => !parseNetwork(id) && !parseMac(id))),
  };
}

/** Returns the names of the lists that are switched on. In AdGuard's syntax a bare name has no subdomains. */
function importLists(root: Setting, draft: TomlDraft): string[] {
  const interval = filteringOf(root).get("filters_update_interval");
  if (interval.integer(24) === 0) interval.changed("lists are refreshed once a year");
  const hours = interval.clamp(interval.integer(24) || HOURS_PER_YEAR, 1, HOURS_PER_YEAR);
  const names: string[] = [];
  for (const [key, action] of Object.entries({ filters: undefined, whitelist_filters: "allow" })) {
    for (const filter of root.get(key).items()) {
      if (!filter.get("enabled").flag()) {
        filter.leaveOut("it is switched off");
        continue;
      }
      filter.get("id").skip();
      const name = draft.name("filter", filter.get("name").text());
      const source = listSource(filter.get("url").text().trim(), `${hours}h`, draft);
      draft.table(["lists", name], { ...source, action, exact: true });
      names.push(name);
    }
  }
  const rules = root
    .get("user_rules")
    .texts()
    .filter((rule) => rule.trim() !== "");
  if (rules.length === 0) return names;
  draft.table(["lists", "user-rules"], { rules, exact: true });
  return [...names, "user-rules"];
}

export function importBlockedReply(root: Setting, draft: TomlDraft): void {
  const filtering = filteringOf(root);
  const mode = filtering.get("blocking_mode");
  const [ipv4, ipv6] = [filtering.get("blocking_ipv4").text("0.0.0.0"), filtering.get("blocking_ipv6").text("::")];
  const forms = { default: "null", null_ip: "null", nxdomain: "nxdomain", refused: "refused" };
  draft.set("Blocking", {
    blocked_query_response: mode.choice({ ...forms, custom_ip: `a:${ipv4},aaaa:${ipv6}` }, "default"),
    reject_ttl: filtering.get("blocked_response_ttl").integer(10),
  });
}

/** An exact name wins over a wildcard, and a longer wildcard over a shorter one. */
export function importRewrites(root: Setting, draft: TomlDraft): void {
  const filtering = filteringOf(root);
  const rewrites = filtering.get("rewrites");
  if (!filtering.get("rewrites_enabled").flag(true))
    return leaveOutInUse(filtering, { "they are switched off": "rewrites" });
  const enabled = rewrites.items().filter((rewrite) => {
    if (!rewrite.get("enabled").flag(true)) rewrite.leaveOut("it is switched off");
    return rewrite.get("enabled").flag(true);
  });
  const byDomain = Map.groupBy(enabled, (rewrite) => plainDomain(rewrite.get("domain").text()));
  const rank = (domain: string): number => (domain.startsWith("*.") ? domain.length : Number.MAX_SAFE_INTEGER);
  const ttl = filtering.get("blocked_response_ttl").integer(10);
  /** Conditions for queries that go upstream in spite of a wider rewrite. */
  const exceptions: string[] = [];
  for (const [domain, entries] of [...byDomain].toSorted(([a], [b]) => rank(b) - rank(a))) {
    const names = hostIs(domain);
    const answers = entries.map((rewrite) => rewrite.get("answer").text().trim());
    const keptTypes: string[] = answers.filter((answer) => answer === "A" || answer === "AAAA");
    const targets = answers.filter((answer) => !keptTypes.includes(answer));
    const alias = targets.find((answer) => !isIP(answer));
    if (alias !== undefined && plainDomain(alias) === domain) {
      exceptions.push(names);
      continue;
    }
    exceptions.push(...keptTypes.map((type) => `${names} and type == '${type}'`));
    const applicable = domain.startsWith("*.") ? exceptions : exceptions.filter((other) => other.startsWith(names));
    draft.append("rule", "A rewrite", {
      condition: [names, ...applicable.map((other) => `not (${other})`)].join(" and "),
      action: targets.length > 0 ? `rewrite ${alias ?? targets.join(" ")}` : "drop",
      ttl,
    });
  }
}
