/** An AdGuardHome.yaml. Where its defaults differ from ours, they are written out. */
import { parseNetwork } from "../../wire/address.ts";
import { importBlockedReply, importFiltering, importRewrites } from "./adguard-filtering.ts";
import { AdGuardUpstreams } from "./adguard-upstreams.ts";
import { leaveOutInUse, listenAddresses, plainDomain } from "./common.ts";
import { hostIs, literals, underDomain } from "./conditions.ts";
import { type TomlDraft, unlessEmpty } from "./draft.ts";
import type { Setting } from "./setting.ts";
import { certificateOf, seconds, YEAR } from "./values.ts";

/** They are asked in class CHAOS, which is always refused. */
const STOCK_BLOCKED_HOSTS = ["version.bind", "id.server", "hostname.bind"];
const BYTES_PER_ANSWER = 128;

export function fromAdGuardHome(root: Setting, draft: TomlDraft, folder: string): void {
  const dns = root.get("dns");
  const upstreams = new AdGuardUpstreams(dns, draft);
  importListeners(root, draft);
  importAccess(dns, draft);
  importRewrites(root, draft);
  upstreams.importDefault(folder);
  importBlockedReply(root, draft);
  importFiltering(root, draft, upstreams);
  upstreams.importBootstrap();
  importCache(dns, draft);
  importFilters(dns, draft);
  importRateLimit(dns, draft);
  root.get("schema_version").skip();
  leaveOutInUse(root, {
    "there is no web interface; see [admin]": `http bind_host bind_port beta_bind_port users auth_attempts block_auth_min
      language theme web_session_ttl debug_pprof`,
    "there is no DHCP server; another one's leases can be read from devices.lease_files": "dhcp",
    "see `resolver log`, and [query_log] for a file": "querylog dns.querylog_enabled",
    "see `resolver top`, and the metrics of [admin]": "statistics dns.statistics_interval",
    "see log_level, log_file and use_syslog": "log log_file verbose",
    "see user_name": "os",
    "see http_proxy, which DoH upstreams use too": "http_proxy",
    "see [ip_encryption]": "dns.anonymize_client_ip",
    "a list can block answers with these addresses": "dns.bogus_nxdomain",
    "no firewall set is filled": "dns.ipset dns.ipset_file",
    "encrypted listeners are not advertised": "dns.handle_ddr",
    "see max_clients": "dns.max_goroutines",
    "bootstrapping has no preference": "dns.bootstrap_prefer_ipv6",
  });
  // Equal queries always share one upstream query.
  dns.get("pending_requests").skip();
}

function importListeners(root: Setting, draft: TomlDraft): void {
  const [dns, tls] = [root.get("dns"), root.get("tls")];
  const written = unlessEmpty(dns.get("bind_hosts", "bind_host").texts()) ?? ["0.0.0.0"];
  // Go binds both families for 0.0.0.0.
  const hosts = written.map((host) => (host === "0.0.0.0" ? "::" : host));
  const at = (port: number): string[] => (port === 0 ? [] : listenAddresses(hosts.map((host) => ({ host, port }))));
  draft.set("Serving", {
    listen_addresses: dns.get("serve_plain_dns").flag(true) ? at(dns.get("port").integer(53)) : [],
  });

  const [http3, proxies] = [dns.get("serve_http3").flag(), unlessEmpty(dns.get("trusted_proxies").texts())];
  if (!tls.get("enabled").flag()) return tls.skip();
  const [cert, key] = [tls.get("certificate_path"), tls.get("private_key_path")];
  if (!cert.given || !key.given) {
    return tls.leaveOut("save the certificate and key as files, and add [local_dot], [local_doh] or [local_doq]");
  }
  const certificate = certificateOf(cert, key);
  const ports = { local_dot: "port_dns_over_tls", local_doq: "port_dns_over_quic", local_doh: "port_https" };
  for (const [table, portKey] of Object.entries(ports)) {
    const listen_addresses = at(tls.get(portKey).integer());
    const extra = table === "local_doh" ? { http3, trusted_proxies: proxies } : {};
    if (listen_addresses.length > 0) draft.table([table], { listen_addresses, ...certificate, ...extra });
  }
  leaveOutInUse(tls, {
    "DNSCrypt is not served": "port_dnscrypt dnscrypt_config_file",
    "there is no web interface": "force_https",
    "the certificate gives the server's name": "server_name strict_sni_check",
    "set local_doh.tls = false": "allow_unencrypted_doh",
  });
}

function importAccess(dns: Setting, draft: TomlDraft): void {
  const networksIn = (source: Setting): string[] =>
    source.items().flatMap((item) => {
      if (parseNetwork(item.word())) return item.word();
      item.leaveOut("access goes by address; to admit a client ID, give its group roaming = true");
      return [];
    });
  const [allowed, denied] = [dns.get("allowed_clients"), dns.get("disallowed_clients")];
  if (allowed.items().length > 0) {
    draft.set("Serving", { allowed_clients: unlessEmpty(networksIn(allowed)) ?? ["127.0.0.1", "::1"] });
    // AdGuard Home then ignores the others.
    denied.skip();
  } else {
    allowed.changed("only loopback and private networks are served; list any others in allowed_clients");
    const networks = networksIn(denied);
    const condition = `remoteip in ${literals(networks)}`;
    if (networks.length > 0) draft.append("rule", "Clients that are not served", { condition, action: "silence" });
  }
  for (const host of dns.get("blocked_hosts").items()) {
    if (STOCK_BLOCKED_HOSTS.includes(host.word())) continue;
    const [, mark, name] = /^(\|\||\*\.|)([\w.-]+)\^?$/.exec(host.word()) ?? [];
    if (name === undefined) {
      host.leaveOut("write this pattern as a [[rule]]");
      continue;
    }
    const domain = plainDomain(name);
    const condition = mark === "||" ? underDomain(domain) : hostIs(mark + domain);
    draft.append("rule", "A disallowed domain", { condition, action: "silence" });
  }
}

function importCache(dns: Setting, draft: TomlDraft): void {
  const [size, optimistic] = [dns.get("cache_size"), dns.get("cache_optimistic")];
  const [least, most] = [dns.get("cache_ttl_min"), dns.get("cache_ttl_max")];
  const [bytes, leastTtl, mostTtl] = [size.integer(4 << 20), least.integer(), most.integer()];
  const stale = seconds(dns.get("cache_optimistic_max_age"), "12h");
  dns.get("cache_optimistic_answer_ttl").skip();
  if (optimistic.flag())
    optimistic.changed("an expired answer is served only when upstreams are slow or fail, with TTL 30");
  if (!dns.get("cache_enabled").flag(true) || bytes === 0) return draft.set("Cache", { cache: false });
  size.changed(`counts answers instead of bytes, at ${BYTES_PER_ANSWER} bytes each`);
  draft.set("Cache, with times in seconds", {
    cache_size: size.clamp(Math.ceil(bytes / BYTES_PER_ANSWER), 1, 8_000_000),
    cache_min_ttl: least.clamp(leastTtl, 0, YEAR),
    cache_max_ttl: most.clamp(mostTtl, 0, YEAR) || YEAR,
    cache_neg_min_ttl: 0,
    cache_serve_stale: optimistic.flag() ? stale : 0,
  });
}

function importFilters(dns: Setting, draft: TomlDraft): void {
  const [any, dnssec, subnet] = [dns.get("refuse_any"), dns.get("enable_dnssec"), dns.get("edns_client_subnet")];
  if (any.flag(true)) any.changed("ANY gets a minimal answer instead of NOTIMP");
  if (dnssec.flag())
    dnssec.changed("the upstream's verdict is trusted, as before; to check it here, set dnssec.validate");
  draft.set("Filters", {
    block_ipv6: dns.get("aaaa_disabled").flag() || undefined,
    minimal_any: any.flag(true),
    hosts_files: dns.get("hostsfile_enabled").flag(true) ? ["/etc/hosts"] : undefined,
  });
  const prefix = unlessEmpty(dns.get("dns64_prefixes").texts()) ?? ["64:ff9b::/96"];
  if (dns.get("use_dns64").flag()) draft.table(["dns64"], { prefix });

  if (!(subnet.isTable ? subnet.get("enabled") : subnet).flag()) return subnet.skip();
  const ip = subnet.isTable ? subnet.get("custom_ip").text() : "";
  const isCustom = subnet.isTable && subnet.get("use_custom").flag();
  const custom = { edns_client_subnet: [`${ip}/${ip.includes(":") ? 56 : 24}`] };
  draft.set("Client subnets sent upstream", isCustom ? custom : { ecs_from_client: true });
}

function importRateLimit(dns: Setting, draft: TomlDraft): void {
  const limit = dns.get("ratelimit");
  const values = {
    qps: limit.integer(20),
    slip: 0,
    ipv4_prefix: dns.get("ratelimit_subnet_len_ipv4").integer(24) || 1,
    ipv6_prefix: dns.get("ratelimit_subnet_len_ipv6").integer(56) || 1,
    exempt: unlessEmpty(dns.get("ratelimit_whitelist").texts()),
  };
  if (values.qps <= 0) return;
  draft.table(["rate_limit"], values);
  limit.changed("it now limits queries over connections too; a whole subnet shares it, so consider raising qps");
}
