/** Prints docs/reference/settings.md, from the configuration's schema. */
import { defaultOf, descriptionOf } from "../src/config/json-schema.ts";
import { type Config, configSchema } from "../src/config/schema.ts";
import { rangeOf, type Shape } from "../src/config/values.ts";

type Entry = [key: string, shape: Shape];

/** Each topic starts at this key of the schema, and has a heading and the pages that explain it. */
const TOPICS: Partial<Record<keyof Config, [heading: string, ...pages: string[]]>> = {
  listen_addresses: ["Serving", "serving.md"],
  static: ["Upstream servers", "upstream-servers.md"],
  timeout: ["Choosing a server", "choosing-a-server.md"],
  forwarding_rules: ["Forwarding", "forwarding.md"],
  cert_ignore_timestamp: ["DNSCrypt upstreams", "dnscrypt-upstreams.md"],
  http3: ["TLS and proxies", "tls-upstreams.md"],
  cache: ["Cache", "cache.md"],
  edns_client_subnet: ["Client subnet", "client-subnet.md"],
  dnssec: ["DNSSEC", "dnssec.md"],
  blocked_query_response: ["Blocking", "blocking.md", "list-formats.md", "list-downloads.md"],
  schedules: ["Schedules", "blocking.md"],
  clients: ["Client groups", "blocking.md"],
  devices: ["Devices", "devices.md"],
  captive_portals: ["Local names", "local-names.md"],
  block_ipv6: ["Filters", "filters.md"],
  local_dot: ["Encrypted listeners", "encrypted-listeners.md", "dot-listener.md", "doh-listener.md", "doq-listener.md"],
  xdp: ["XDP", "xdp.md", "../guides/xdp.md"],
  rate_limit: ["Abuse control", "abuse-control.md"],
  log_level: ["Logs", "logs.md"],
  admin: ["Admin API", "admin-api.md"],
  redis: ["Fleet", "fleet.md"],
  zone: ["Zones", "zones.md", "zone-files.md"],
  keys: ["TSIG keys", "dynamic-records.md", "../guides/dynamic-updates.md"],
  rule: ["Rules", "rules.md"],
  plugin: ["Plugins", "plugins.md"],
  odoh_servers: ["Keys without effect", "dnscrypt-proxy-compatibility.md"],
};

const OPENING = `# Settings

<!-- Written by scripts/settings-docs. Change the schema in src/config, not this file. -->

Every key of the [configuration file](configuration-file.md), by topic. The keys directly under a topic are top-level keys: write them above the file's first \`[table]\`. \`NAME\` stands for a name of your choice, and a table in \`[[double brackets]]\` may be repeated. A \`network\` is an IP address, or a prefix such as \`'192.0.2.0/24'\`. A relative \`path\` starts from the file's directory. Some changes [need a restart](configuration-file.md#reload-or-restart).`;

const code = (text: string): string => `\`${text}\``;
const unwrap = (shape: Shape): Shape => shape.wrapped ?? shape;

/** The keys inside a table, a list of tables or named tables. */
function childrenOf(shape: Shape): Entry[] {
  const inner = unwrap(shape);
  return Object.entries((inner.item ?? inner.value ?? inner).entries ?? {});
}

function typeOf(shape: Shape): string {
  const { type, item, value, entries, format, words } = unwrap(shape);
  if (item) return item.entries ? "list of tables" : `list of ${typeOf(item)}`;
  if (entries || value) return "table";
  if (words) return words.map(toml).join(", ");
  if (type === "boolean") return type;
  if (type !== "number") return format?.replace("output ", "") ?? "text";
  const [least, most] = Object.values(rangeOf(shape)).map((bound) => bound?.toLocaleString("en"));
  return least === undefined ? "number" : `${least} to ${most}`;
}

function toml(value: unknown): string {
  const written = JSON.stringify(value).replaceAll('"', "'").replaceAll(",", ", ");
  return typeof value === "number" ? written : code(written);
}

function shownDefault(shape: Shape): string {
  if (shape.type !== "optional") return "required";
  const fallback = defaultOf(shape);
  return fallback === undefined ? "unset" : toml(fallback);
}

/** Keys with one and the same schema, such as the days of the week, share a row. */
function rowsOf(entries: Entry[], prefix = ""): string[] {
  return [...Map.groupBy(entries, ([, shape]) => shape)].flatMap(([shape, alike]) => {
    const keys = alike.map(([key]) => prefix + key);
    const parent = `${keys[0]}${unwrap(shape).value ? ".NAME" : ""}.`;
    const cells = [keys.map(code).join(", "), typeOf(shape), shownDefault(shape), descriptionOf(shape)];
    return [`| ${cells.join(" | ")} |`, ...rowsOf(childrenOf(shape), parent)];
  });
}

function tableOf(entries: Entry[]): string {
  return ["| Key | Type or range | Default | Meaning |", "|---|---|---|---|", ...rowsOf(entries)].join("\n");
}

function tableSection([key, shape]: Entry): string[] {
  const { item, value } = unwrap(shape);
  const header = item ? `[[${key}]]` : `[${key}${value ? ".NAME" : ""}]`;
  return [`### ${code(header)}`, `${descriptionOf(shape)}.`, tableOf(childrenOf(shape))];
}

const topics = new Map(Object.entries(TOPICS));
const sections: { heading: string; pages: string[]; entries: Entry[] }[] = [];
for (const entry of Object.entries(configSchema.entries)) {
  const [heading, ...pages] = topics.get(entry[0]) ?? [];
  if (heading !== undefined) sections.push({ heading, pages, entries: [] });
  sections[sections.length - 1].entries.push(entry);
}

const contents = sections.map(({ heading }) => `[${heading}](#${heading.toLowerCase().replaceAll(" ", "-")})`);
const blocks = [OPENING, `Topics: ${contents.join(", ")}.`];
for (const { heading, pages, entries } of sections) {
  const plain = entries.filter(([, shape]) => childrenOf(shape).length === 0);
  blocks.push(`## ${heading}`, `See ${pages.map((page) => `[${page.replace("../", "")}](${page})`).join(", ")}.`);
  if (plain.length > 0) blocks.push(tableOf(plain));
  blocks.push(...entries.filter((entry) => !plain.includes(entry)).flatMap(tableSection));
}
await Bun.write(Bun.stdout, `${blocks.join("\n\n")}\n`);
