/** A KittenDNS `config.toml` and its `secret.toml`. */
import { isIP } from "node:net";
import { formatEndpoint, parseEndpoint } from "../../wire/address.ts";
import { DNS_PORT } from "../../wire/ports.ts";
import { underDomain } from "./conditions.ts";
import type { TomlDraft } from "./draft.ts";
import { originOf, recordsOf } from "./kittendns-records.ts";
import type { Setting } from "./setting.ts";

export function fromKittenDns(root: Setting, secret: Setting, draft: TomlDraft): void {
  const [settings, zones] = [root.get("settings"), root.get("zone").items()];
  if (!settings.given && zones.length === 0)
    throw root.error("has no [settings] or [[zone]]; expected KittenDNS's config.toml");
  importServing(settings, draft);
  if (settings.get("disableruleengine").flag()) root.get("rule").leaveOut("disableruleengine is set");
  const rules = settings.get("disableruleengine").flag() ? [] : root.get("rule").items();
  if (zones.length > 0) importRules(rules, zones.map(originOf), draft);
  const key = importKey(secret, draft);

  const [flatten, rotates] = [settings.get("flatten"), settings.get("loadbalance").flag()];
  if (flatten.flag()) flatten.changed("now takes effect: aliases are answered with addresses alone");
  if (settings.get("lazy").flag()) settings.get("lazy").leaveOut("an alias is always followed");
  for (const zone of zones) {
    draft.append("zone", "Missing names get NXDOMAIN", {
      origin: originOf(zone),
      ttl: zone.get("TTL").integer(),
      public: true,
      flatten: flatten.flag() || undefined,
      rotate: rotates ? "one" : undefined,
      update_keys: key === undefined ? undefined : [key],
      records: recordsOf(zone),
    });
  }
  for (const plugin of root.get("plugin").items())
    plugin.leaveOut("plugins have another interface; rewrite it as a module");
}

function importServing(settings: Setting, draft: TomlDraft): void {
  const listeners = settings.get("listeners");
  const [first = "0.0.0.0", ...others] = listeners.texts();
  const endpoint = parseEndpoint(first.trim(), DNS_PORT);
  if (endpoint === undefined) throw listeners.error("expected 'ip' or 'ip:port'");
  if (others.length > 0) listeners.toDo("only the first is kept; set listen_addresses to this host's own");
  settings.get("listen").leaveOut("KittenDNS ignores it too; the port is in listen_addresses");
  if (settings.get("debuglevel").integer() > 0) settings.get("debuglevel").leaveOut("to log queries, add [query_log]");
  draft.set("Serving", {
    listen_addresses: [formatEndpoint(endpoint)],
    enable_hot_reload: settings.get("autoreload").flag(),
  });

  const parent = settings.get("parent.address");
  const cache = settings.get("cache");
  if (!cache.flag(true)) cache.changed("now takes effect: nothing is cached");
  if (!parent.given) return draft.set("No parent, so only the zones are served", { offline_mode: true });
  const server = parseEndpoint(parent.word(), DNS_PORT);
  if (server === undefined || !isIP(server.host))
    throw parent.error("expected an IP address; write it in place of a name");
  draft.set("Other names go to the parent", { server_names: ["parent"], cache: cache.flag(true), cache_min_ttl: 0 });
  draft.table(["static", "parent"], { url: `udp://${formatEndpoint(server)}` });
  parent.changed(
    "only allowed_clients, by default private networks, reach it; special-use names and private reverse zones do not",
  );
}

function importRules(rules: Setting[], origins: string[], draft: TomlDraft): void {
  // Otherwise a rule such as `remoteip != '…'` would begin to drop forwarded names.
  const inZones = origins.map(underDomain).join(" or ");
  for (const rule of rules) {
    const condition = `(${rule.get("condition").text()}) and (${inZones})`;
    let action = rule.get("action").text().trim() || "allow";
    if (rule.get("action").given && !/^(drop|inspect|rewrite\s.+)$/.test(action)) {
      rule.get("action").changed("became drop, which is what KittenDNS does for an action that it does not know");
      action = "drop";
    }
    draft.append("rule", "Confined to the zones, as in KittenDNS", { condition, action });
    rule.changed("applies to every query in the zones, even for a name without records, and over TCP too");
    if (!action.startsWith("rewrite")) continue;
    // A rewrite is skipped for outsiders, who would then get the very records that it replaces.
    draft.append("rule", "Clients outside allowed_clients skip the rewrite above", { condition, action: "refuse" });
    rule.get("action").changed("clients outside allowed_clients get REFUSED in place of the rewritten address");
  }
}

function importKey(secret: Setting, draft: TomlDraft): string | undefined {
  const [name, signature] = [secret.get("key").word().replace(/\.$/, ""), secret.get("signature").text()];
  if (name === "" || signature === "") {
    secret.changed("no key and signature were found beside config.toml, so updates are refused");
    return undefined;
  }
  draft.table(["keys", name], { algorithm: "hmac-sha256", secret: signature, types: ["TXT"] });
  secret.toDo("the output holds the secret, so keep it private; set algorithm if clients do not use hmac-sha256");
  return name;
}
