/** Pi-hole 6: pihole.toml, with the gravity.db beside it. Where its defaults differ from ours, they are written out. */
import { isIP } from "node:net";
import { basename, join } from "node:path";
import { type Endpoint, parseAddress, parseNetwork } from "../../wire/address.ts";
import { pointerName } from "../../wire/rdata.ts";
import { leaveOutInUse, plainDomain, reverseZones } from "./common.ts";
import { hostIs, literal, literals, SINGLE_LABEL, underDomain, underDomains } from "./conditions.ts";
import type { TomlDraft } from "./draft.ts";
import { importGravity } from "./pihole-gravity.ts";
import { StaticServers } from "./servers.ts";
import { type Setting, splitCommas } from "./setting.ts";

/** dnsmasq's `local-ttl`. */
const LOCAL_TTL = 0;

export function fromPihole(root: Setting, draft: TomlDraft, folder: string): void {
  const dns = root.get("dns");
  const servers = new StaticServers(draft);
  importListeners(dns, draft);
  const upstreams = dns.get("upstreams");
  const names = upstreams.items().flatMap((item) => servers.addPlain(item, "udp", endpointOf(item.text())));
  servers.setDefault(upstreams, names);
  importHosts(dns, draft);
  importAliases(dns.get("cnameRecords"), draft);
  importSpecialDomains(dns, draft);
  importForwarding(dns, draft, servers);
  importBlockedReply(dns, draft);
  const active = dns.get("blocking.active");
  if (!active.flag(true)) active.changed("it is off, so no group has any list");
  const gravity = join(folder, basename(root.get("files.gravity").text("gravity.db")));
  importGravity(gravity, active.flag(true), draft, root.notes);
  importCache(dns, draft);
  importRateLimit(dns.get("rateLimit"), draft);
  if (dns.get("dnssec").flag()) draft.table(["dnssec"], { validate: true });
  if (!dns.get("CNAMEdeepInspect").flag(true)) dns.get("CNAMEdeepInspect").leaveOut("aliases are always checked");
  leaveOutInUse(root, {
    "there is no web interface; see [admin]": "webserver",
    "there is no DHCP server; another one's leases can be read from devices.lease_files": "dhcp",
    "there is no time server or client": "ntp",
    "see `resolver log`, and [query_log] for a file": `database dns.queryLogging dns.ignoreLocalhost dns.showDNSSEC
      dns.analyzeOnlyAandAAAA misc.privacylevel`,
    "clients are named only by devices.lease_files": "resolver",
    "dnsmasq's own settings are not read": "misc.dnsmasq_lines misc.etc_dnsmasq_d",
    "it concerns Pi-hole's own workings": `files debug misc.nice misc.addr2line misc.check misc.delay_startup
      misc.extraLogging misc.readOnly misc.normalizeCPU misc.hide_dnsmasq_warn dns.replyWhenBusy`,
    "pi.hole and the host's own name are not answered": "dns.piholePTR dns.reply.host",
    "have the forwarder use proxy_protocol_from": "dns.EDNS0ECS",
    "_esni names are blocked only if a list covers them": "dns.blockESNI",
    "write it in a hosts file": "dns.hostRecord",
    "an upstream's blocks are cached like its other answers": "dns.cache.upstreamBlockedTTL",
  });
}

/** dnsmasq writes the port after a `#`. */
function endpointOf(text: string): Endpoint {
  const [host, port = 53] = text.trim().split("#");
  return { host: host.replace(/^\[(.*)\]$/, "$1"), port: Number(port) };
}

function importListeners(dns: Setting, draft: TomlDraft): void {
  const [mode, port] = [dns.get("listeningMode"), dns.get("port").integer(53)];
  draft.set("Serving", { listen_addresses: [`[::]:${port}`] });
  mode.skip();
  mode.changed("loopback and private networks are served, on every interface; list any others in allowed_clients");
  leaveOutInUse(dns, { "to serve one interface, write its address in listen_addresses": "interface" });
}

function localDomainOf(dns: Setting): string {
  const domain = dns.get("domain");
  return plainDomain((domain.isTable ? domain.get("name") : domain).text("lan"));
}

function importHosts(dns: Setting, draft: TomlDraft): void {
  const [expands, domain] = [dns.get("expandHosts").flag(), localDomainOf(dns)];
  const addresses = new Map<string, Set<string>>();
  const pointers = new Map<string, string>();
  for (const line of dns.get("hosts").items()) {
    const [ip, ...written] = line
      .word()
      .replace(/\s*#.*/, "")
      .split(/\s+/)
      .map(plainDomain);
    const address = parseAddress(ip);
    if (address === undefined || written.length === 0) {
      line.leaveOut("expected an IP address and a name");
      continue;
    }
    const names = written.flatMap((name) => (expands && !name.includes(".") ? [`${name}.${domain}`, name] : name));
    for (const name of names) addresses.getOrInsert(name, new Set()).add(ip);
    pointers.getOrInsert(pointerName(address), names[0]);
  }
  for (const [name, ips] of addresses) {
    const action = `rewrite ${[...ips].join(" ")}`;
    draft.append("rule", "A local name", { condition: `host == ${literal(name)}`, action, ttl: LOCAL_TTL });
  }
  for (const [origin, name] of pointers) {
    draft.append("zone", "The reverse of a local name", { origin, ttl: LOCAL_TTL, records: `@ PTR ${name}.` });
  }
  draft.set("Local names", { hosts_files: ["/etc/hosts"] });
}

/** Each is `ALIAS,[ALIAS,]TARGET[,TTL]`. */
function importAliases(records: Setting, draft: TomlDraft): void {
  for (const record of records.items()) {
    const fields = splitCommas(record.text()).map(plainDomain);
    const ttl = /^\d+$/.test(fields.at(-1) ?? "") ? Number(fields.pop()) : LOCAL_TTL;
    const target = fields.pop();
    if (fields.length === 0) record.leaveOut("expected an alias and its target");
    for (const alias of fields) {
      draft.append("rule", "A local alias", { condition: hostIs(alias), action: `rewrite ${target}`, ttl });
    }
  }
}

function importSpecialDomains(dns: Setting, draft: TomlDraft): void {
  const special = dns.get("specialDomains");
  const [reverse, designated] = [dns.get("bogusPriv").flag(true), special.get("designatedResolver")];
  if (designated.flag(true) !== reverse) designated.changed("it follows block_special_use, as bogusPriv does");
  draft.set("Local names", {
    block_firefox_canary: special.get("mozillaCanary").flag(true),
    block_special_use: reverse,
    block_unqualified: dns.get("domainNeeded").flag(),
  });
  if (!special.get("iCloudPrivateRelay").flag(true)) return;
  const condition = `host in ${literals(["mask.icloud.com", "mask-h2.icloud.com"])}`;
  draft.append("rule", "Keeps Apple's devices from using Private Relay", { condition, action: "nxdomain" });
}

/** Each of `revServers` is `ENABLED,NETWORK,SERVER[,DOMAIN]`. */
function importForwarding(dns: Setting, draft: TomlDraft, servers: StaticServers): void {
  const routes = new Map<string, string[]>();
  const source = dns.get("revServers");
  for (const entry of source.items()) {
    const [enabled, cidr = "", server = "", domain] = splitCommas(entry.word());
    if (enabled !== "true") {
      entry.leaveOut("it is switched off");
      continue;
    }
    const network = parseNetwork(cidr);
    if (network === undefined) throw entry.error("expected true, a network, a server and perhaps a domain");
    const names = servers.addPlain(entry, "udp", endpointOf(server));
    const conditions = [underDomains(reverseZones(network)), ...(domain ? [underDomain(plainDomain(domain))] : [])];
    // Pi-hole sends names without a dot there too.
    if (!dns.get("domainNeeded").flag()) conditions.push(`${SINGLE_LABEL} and type in ['A', 'AAAA']`);
    for (const condition of conditions) routes.getOrInsert(condition, []).push(...names);
  }
  for (const [condition, names] of routes) servers.forward(source, condition, names);

  const domain = dns.get("domain");
  const isLocal = domain.isTable ? domain.get("local").flag(true) : dns.get("domainNeeded").flag();
  const condition = underDomain(localDomainOf(dns));
  if (isLocal && !routes.has(condition)) {
    draft.append("rule", "The local domain never goes upstream", { condition, action: "nxdomain" });
  }
}

function importBlockedReply(dns: Setting, draft: TomlDraft): void {
  const [mode, reply] = [dns.get("blocking.mode"), dns.get("reply.blocking")];
  const forced = (family: 4 | 6): string | undefined => {
    const ip = reply.get(`IPv${family}`).text();
    return reply.get(`force${family}`).flag() && isIP(ip) ? ip : undefined;
  };
  const [word, ipv4, ipv6] = [mode.word("null"), forced(4), forced(6)];
  const own =
    word.startsWith("ip") && ipv4 !== undefined ? `a:${ipv4},aaaa:${(word === "ip" && ipv6) || "::"}` : undefined;
  const form = own ?? (word.startsWith("nx") ? "nxdomain" : "null");
  const isSame = word === "null" || word.startsWith("nx") || (word === "ip" && own !== undefined && ipv6 !== undefined);
  if (!isSame) mode.changed(`became '${form}'; see blocked_query_response`);
  draft.set("Blocking", {
    blocked_query_response: form,
    reject_ttl: dns.get("blockTTL").integer(2),
    extended_errors: dns.get("blocking.edns").word() === "none" ? false : undefined,
  });
}

function importCache(dns: Setting, draft: TomlDraft): void {
  const [size, optimizer] = [dns.get("cache.size"), dns.get("cache.optimizer")];
  const stale = optimizer.integer(3600);
  if (size.integer(10_000) === 0) return draft.set("Cache", { cache: false });
  if (stale >= 0) optimizer.changed("an expired answer is served only when upstreams are slow or fail");
  draft.set("Cache, with times in seconds", {
    cache_size: size.clamp(size.integer(10_000), 1, 8_000_000),
    cache_min_ttl: 0,
    cache_neg_min_ttl: 0,
    // 0 sets no bound, and a negative number switches it off.
    cache_serve_stale: stale === 0 ? undefined : Math.max(stale, 0),
  });
}

function importRateLimit(limit: Setting, draft: TomlDraft): void {
  const [count, interval] = [limit.get("count").integer(1000), limit.get("interval").integer(60)];
  if (count <= 0 || interval <= 0) return;
  draft.table(["rate_limit"], { qps: Math.ceil(count / interval), burst: count, ipv6_prefix: 128 });
  limit.changed("the allowance refills steadily, and over UDP a limited query is dropped or truncated, not refused");
}
