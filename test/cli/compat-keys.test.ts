import { expect, test } from "bun:test";
import { loadConfig } from "../../src/config/load.ts";
import { Problems } from "../../src/config/problems.ts";
import { loadPlan } from "../../src/runtime/main/plan/plan.ts";
import { scratchFolder } from "../support/harness.ts";
import { plainStamp } from "../support/stamps.ts";

const SERVER = `[static.one]\nstamp = '${plainStamp({ port: 9 })}'`;
const logged = (section, key) => `[${section}]\n${key} = 'rules.txt'\nlog_file = '${section}.log'\nlog_format = 'ltsv'`;
const day = (name) => `${name} = [{ after = '21:00', before = '7:00' }]`;

const EVERY_KEY = `
listen_addresses = ['127.0.0.1:53', '[::1]:53']
max_clients = 250
user_name = 'nobody'
server_names = ['one']
disabled_server_names = ['two']
ipv4_servers = true
ipv6_servers = false
dnscrypt_servers = true
doh_servers = true
odoh_servers = false
require_dnssec = false
require_nolog = true
require_nofilter = true
force_tcp = false
http3 = false
http3_probe = false
proxy = 'socks5://127.0.0.1:9050'
http_proxy = 'http://127.0.0.1:8888'
timeout = 5000
timeout_load_reduction = 0.75
keepalive = 30
lb_strategy = 'P2'
lb_estimator = true
cert_refresh_delay = 240
cert_refresh_concurrency = 10
cert_ignore_timestamp = false
dnscrypt_ephemeral_keys = false
pqdnscrypt = true
tls_disable_session_tickets = false
tls_prefer_rsa = false
tls_cipher_suite = [52392, 49199]
tls_key_log_file = 'keys.txt'
bootstrap_resolvers = ['127.0.0.1:9']
fallback_resolvers = ['[::1]:9']
ignore_system_dns = true
netprobe_address = '127.0.0.1:9'
netprobe_timeout = 60
offline_mode = false
block_ipv6 = false
block_unqualified = true
block_undelegated = true
blocked_query_response = 'a:192.0.2.1,aaaa:2001:db8::1'
refused_code_in_responses = false
reject_ttl = 10
forwarding_rules = 'forwarding.txt'
cloaking_rules = 'cloaking.txt'
cloak_ttl = 600
cloak_ptr = false
edns_client_subnet = ['0.0.0.0/0', '2001:db8::/32']
query_meta = ['key1:value1']
cache = true
cache_size = 4096
cache_min_ttl = 2400
cache_max_ttl = 86400
cache_neg_min_ttl = 60
cache_neg_max_ttl = 600
cache_neg_ttl = 0
enable_hot_reload = false
log_level = 2
log_file = 'dnscrypt-proxy.log'
log_file_latest = true
use_syslog = false
log_files_max_size = 10
log_files_max_age = 7
log_files_max_backups = 1
${SERVER}
[sources.public]
urls = ['https://127.0.0.1:9/public.md']
url = 'https://127.0.0.1:9/mirror.md'
cache_file = 'public.md'
minisign_key = 'RWQf6LRCGA9i53mlYecO4IzT51TGPpvWucNSCh1CBM0QTaLn73Y7GFO3'
format = 'v2'
prefix = ''
refresh_delay = 73
cache_ttl = 168
[query_log]
file = 'query.log'
format = 'tsv'
ignored_qtypes = ['DNSKEY', 'ns']
[nx_log]
file = 'nx.log'
format = 'tsv'
${["blocked_names", "allowed_names", "blocked_ips", "allowed_ips"].map((name) => logged(name, `${name}_file`)).join("\n")}
${logged("blacklist", "blacklist_file")}
${logged("whitelist", "whitelist_file")}
${logged("ip_blacklist", "blacklist_file")}
[schedules.time-to-sleep]
${["mon", "tue", "wed", "thu", "fri", "sat", "sun"].map(day).join("\n")}
[captive_portals]
map_file = 'captive.txt'
[local_doh]
listen_addresses = ['127.0.0.1:3000']
path = '/dns-query'
cert_file = 'localhost.pem'
cert_key_file = 'localhost.pem'
[anonymized_dns]
routes = [{ server_name = 'two', via = ['relay'] }]
skip_incompatible = false
direct_cert_fallback = true
[broken_implementations]
fragments_blocked = ['cisco']
broken_query_padding = ['cisco-ipv6']
[doh_client_x509_auth]
creds = [{ server_name = '*', client_cert = 'client.crt', client_key = 'client.key', root_ca = 'ca.crt' }]
[tls_client_auth]
creds = []
[dns64]
prefix = ['64:ff9b::/96']
resolver = ['[::1]:9']
[ip_encryption]
algorithm = 'ipcrypt-deterministic'
key = '000102030405060708090a0b0c0d0e0f'
[monitoring_ui]
enabled = false
listen_address = '127.0.0.1:8080'
username = 'admin'
password = 'changeme'
tls_certificate = ''
tls_key = ''
enable_query_log = true
privacy_level = 1
max_query_log_entries = 100
max_memory_mb = 1
prometheus_enabled = false
prometheus_path = '/metrics'
`;

/** What upstream's example file leaves uncommented, with a loopback server for its sources. */
const EXAMPLE = `
listen_addresses = ['127.0.0.1:53']
max_clients = 250
ipv4_servers = true
ipv6_servers = false
dnscrypt_servers = true
doh_servers = true
odoh_servers = false
require_dnssec = false
require_nolog = true
require_nofilter = true
disabled_server_names = []
force_tcp = false
http3 = false
http3_probe = false
timeout = 5000
keepalive = 30
log_files_max_size = 10
log_files_max_age = 7
log_files_max_backups = 1
cert_refresh_delay = 240
bootstrap_resolvers = ['127.0.0.1:9']
ignore_system_dns = true
netprobe_timeout = 60
netprobe_address = '127.0.0.1:9'
block_ipv6 = false
block_unqualified = true
block_undelegated = true
reject_ttl = 10
cache = true
cache_size = 4096
cache_min_ttl = 2400
cache_max_ttl = 86400
cache_neg_min_ttl = 60
cache_neg_max_ttl = 600
[captive_portals]
[local_doh]
[query_log]
format = 'tsv'
[nx_log]
format = 'tsv'
[blocked_names]
[blocked_ips]
[allowed_names]
[allowed_ips]
[schedules]
[sources]
[broken_implementations]
fragments_blocked = ['cisco', 'cisco-ipv6', 'cisco-sandbox']
[doh_client_x509_auth]
[anonymized_dns]
skip_incompatible = false
[dns64]
[ip_encryption]
algorithm = "none"
key = ""
[monitoring_ui]
enabled = false
listen_address = "127.0.0.1:8080"
username = "admin"
password = "changeme"
tls_certificate = ""
tls_key = ""
enable_query_log = true
privacy_level = 1
[static]
${SERVER}
`;

function load(toml) {
  using folder = scratchFolder({ "dnscrypt-proxy.toml": toml });
  const problems = new Problems(folder.path("dnscrypt-proxy.toml"));
  return { config: loadConfig(problems), errors: problems.errors, warnings: problems.warnings.join("\n") };
}

test("every key of dnscrypt-proxy loads", () => expect(load(EVERY_KEY).errors).toEqual([]));

test.each([
  ["as shipped", EXAMPLE],
  ["as Notepad saves it", `\uFEFF${EXAMPLE.replaceAll("\n", "\r\n")}`],
])("the example file, %s, loads without a warning", async (_, toml) => {
  using folder = scratchFolder({ "dnscrypt-proxy.toml": toml });
  expect((await loadPlan(folder.path("dnscrypt-proxy.toml"))).warnings).toEqual([]);
});

test("an empty string is no setting", () => {
  const emptied = EVERY_KEY.replace(
    /^(user_name|\w*proxy|lb_strategy|blocked_query_response|\w+_rules|(?!cache)\w*file|\w*format|url|path) = .*/gm,
    "$1 = ''",
  );
  const { config, errors } = load(emptied);
  expect(errors).toEqual([]);
  expect(config).toMatchObject({ lb_strategy: "wp2", local_doh: { path: "/dns-query" } });
  expect(config.cloaking_rules).toBeUndefined();
});

test.each([
  ["cache_size", 0, 1],
  ["cache_size", 8_000_001, 8_000_000],
  ["max_clients", 1_000_001, 1_000_000],
  ["cache_max_ttl", 4294967295, 31536000],
  ["timeout", 90000, 60000],
  ["keepalive", -1, 0],
  ["cert_refresh_delay", 0, 60],
  ["cert_refresh_concurrency", 0, 1],
  ["lb_strategy", "'best'", "wp2"],
])("%s = %s is taken as %s, with a warning", (key, given, taken) => {
  expect(load(`${key} = ${given}`)).toMatchObject({
    config: { [key]: taken },
    errors: [],
    warnings: expect.stringContaining(key),
  });
});

test("a listener may have no host, or localhost", () => {
  const { config } = load("listen_addresses = [':53', 'localhost:54']");
  expect(config.listen_addresses.map(({ host }) => host)).toEqual(["::", "127.0.0.1"]);
});

test.each([
  ["tls_cipher_suite", "[]", "[49199]"],
  ["timeout_load_reduction", "0.75", "0.5"],
  ["netprobe_timeout", "60", "-1"],
  ["odoh_servers", "false", "true"],
  ["monitoring_ui.enabled", "false", "true"],
])("%s warns only when it asks for something", (key, idle, asking) => {
  expect(load(`${key} = ${idle}`).warnings).toBe("");
  expect(load(`${key} = ${asking}`).warnings).toContain(key);
});

test("credentials under their old name are refused, not dropped", () => {
  expect(load("[tls_client_auth]\ncreds = [{ root_ca = 'ca.pem' }]").errors[0]).toContain("[doh_client_x509_auth]");
});
