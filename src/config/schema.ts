/** Every setting, with its type, default and description. */
import { availableParallelism } from "node:os";
import * as v from "valibot";
import { NEARBY_NETWORKS } from "../wire/address.ts";
import { SAFE_UDP_BYTES, CLASSIC_UDP_BYTES } from "../wire/edns.ts";
import { abuseSettings } from "./abuse.ts";
import { adminSettings } from "./admin.ts";
import { blockingSettings } from "./blocking.ts";
import { dnssecSettings } from "./dnssec.ts";
import { filterSettings } from "./filters.ts";
import { listenerSettings } from "./listeners.ts";
import { deviceSettings } from "./devices.ts";
import { localSettings } from "./local.ts";
import { logSettings } from "./logs.ts";
import { pluginSettings } from "./plugins.ts";
import { redisSettings } from "./redis.ts";
import { ruleSettings } from "./rules.ts";
import { suppliable } from "./supplied.ts";
import { keySettings } from "./updates.ts";
import { about, boolean, choice, domain, flag, integer, ipEndpoint, list, named, network, parsed } from "./values.ts";
import { outputPath, path, seconds, table, text } from "./values.ts";
import { zoneSettings } from "./zones.ts";

const MAX_WORKERS = 64;
const MAX_DEFAULT_WORKERS = 4;

/** Servers known to lose fragmented queries. */
const FRAGMENTS_BLOCKED = [
  "cisco",
  "cisco-familyshield",
  "cleanbrowsing-adult",
  "cleanbrowsing-family",
  "cleanbrowsing-security",
].flatMap((name) => [name, `${name}-ipv6`]);

const strategy = parsed(
  (given) => /^(wp2|first|fastest|ph|p[1-9]\d*|random|hedge|race|ordered)$/.exec(given.toLowerCase())?.[0],
  "'wp2', 'first', 'fastest', 'p2' (or any 'pN'), 'ph', 'random', 'hedge', 'race' or 'ordered'",
);

/** It fits one TXT string. */
const instanceName = parsed(
  (given) => /^[ -~]{1,255}$/.exec(given)?.[0],
  "1 to 255 ASCII characters, such as 'edge-1'",
);

const serving = {
  listen_addresses: about(list(ipEndpoint, ["127.0.0.1:53"]))`
    Where queries are taken over UDP and TCP. "[::]" covers IPv4 too`,
  allowed_clients: about(list(network, NEARBY_NETWORKS))`
    Addresses and networks that are served: by default loopback, private, CGNAT and link-local ones. Others get REFUSED.
    If your LAN uses global IPv6 addresses, list its prefix`,
  denied_clients: about(list(network))`
    Addresses and networks that get REFUSED for everything, on every listener. It wins over "allowed_clients", public
    zones, roaming IDs and TSIG keys`,
  ...suppliable("instance_name", v.optional(instanceName))`
    What this instance calls itself in NSID and "id.server", in up to 255 ASCII characters`,
  shutdown_delay: about(v.optional(integer(0, 600), 0))`
    Seconds for which it goes on serving after SIGTERM, while it reports that it is not ready`,
  workers: about(v.optional(integer(1, MAX_WORKERS), () => Math.min(MAX_DEFAULT_WORKERS, availableParallelism())))`
    Threads that answer queries. By default one for each usable CPU, and at most 4`,
  state_dir: about(v.optional(outputPath))`
    The directory for saved state, made if it is missing. It is the only place that is written, besides logs`,
  user_name: about(v.optional(text))`The user to switch to after binding the ports`,
  max_clients: about(v.optional(integer(1, 1_000_000), 4096))`
    The most queries waiting for upstreams and, separately, the most open connections. Workers get equal parts`,
  max_udp_size: about(v.optional(integer(CLASSIC_UDP_BYTES, 4096), SAFE_UDP_BYTES))`The largest UDP reply, in bytes`,
  extended_errors: about(flag(true))`Tell clients that use EDNS why a query failed or was blocked (RFC 8914)`,
  udp_batching: about(flag(true))`Read and write a busy UDP socket in batches, which takes less CPU time`,
  tcp_idle_timeout: about(v.optional(integer(1, 3600), 10))`
    Seconds that a connected client has to send its next query, or to read its replies`,
  enable_hot_reload: about(flag(false))`Reload when the configuration, or a file that it names, changes`,
};

const staticServer = table({
  stamp: about(v.optional(text))`
    A DNSCrypt, DoH, DoT, DoQ, relay or plain DNS stamp ("sdns://…"), of at most 4,096 characters`,
  url: about(v.optional(text))`
    "udp://host[:port]", "tcp://host[:port]", "tls://host[:port]", "quic://host[:port]", "https://host[:port]/path" or
    "h3://host[:port]/path", with IPv6 in brackets. A plain server's host name, such as a container's, needs
    "ignore_system_dns = false" or "bootstrap_resolvers", and is looked up again every 10 seconds while in use`,
  server_name: about(v.optional(text))`
    For an encrypted "url" whose host is an IP address: the name that is sent to the server, and verified`,
  ca_file: about(v.optional(path))`
    For TLS and QUIC: PEM certificates to trust instead of the built-in roots, at most 4 MiB`,
});

const source = table({
  cache_file: about(path)`The list, at most 8 MiB. Its signature, at most 16 KiB, is at the same path plus ".minisig"`,
  minisign_key: about(text)`The key that signs the list: the second line of the signer's ".pub" file`,
  format: about(v.optional(choice("v2"), "v2"))`The only format. Lists published under "v3/" use it too`,
  prefix: about(v.optional(text, ""))`Text to put before every server name in the list`,
  urls: about(list(text))`Mirrors from which "resolver lists update" fetches the list. The running server never does`,
  url: about(v.optional(text))`One more mirror, as in "urls"`,
  refresh_delay: about(v.optional(integer(0, 1_000_000)))`No effect. Accepted from dnscrypt-proxy's files`,
  cache_ttl: about(v.optional(integer(0, 1_000_000)))`No effect. Accepted from dnscrypt-proxy's files`,
});

const servers = {
  static: about(named(staticServer))`An upstream server, given by either "stamp" or "url"`,
  sources: about(named(source))`A signed list of upstream servers, in dnscrypt-proxy's format`,
  server_names: about(list(text))`
    Use only these servers, in this order. If empty, all are used: static entries first, then the sources, in file
    order`,
  disabled_server_names: about(list(text))`Servers of the sources to leave out`,
  ipv4_servers: about(flag(true))`
    Use those of the sources' servers that are reached over IPv4, and look up servers' IPv4 addresses. If
    "ipv6_servers" is off too, no server is left out`,
  ipv6_servers: about(flag(false))`The same for IPv6`,
  dnscrypt_servers: about(flag(true))`Use the sources' DNSCrypt servers`,
  doh_servers: about(flag(true))`Use the sources' DoH servers. DoT and DoQ have no such switch`,
  require_dnssec: about(flag(false))`
    Use only those of the sources' servers whose stamp says that they validate. Ignored with "server_names". Without
    "[dnssec] validate", it also warns of a default static server that does not say so`,
  require_nolog: about(flag(true))`
    Use only those of the sources' servers whose stamp says that they keep no logs. Ignored with "server_names"`,
  require_nofilter: about(flag(true))`
    Use only those of the sources' servers whose stamp says that they block nothing. Ignored with "server_names"`,
  offline_mode: about(flag(false))`Load neither "[static]" nor "[sources]", and run without default servers`,
};

const exchanges = {
  timeout: about(v.optional(integer(10, 60_000), 5000))`Milliseconds for a whole query, retries included`,
  lb_strategy: about(v.optional(strategy, "wp2"))`
    How a server is picked: "wp2", "first", "fastest", "p2" (or any "pN"), "ph", "random", "hedge", "race" or
    "ordered"`,
  lb_estimator: about(flag(true))`Rank servers by their recent answers. If off, by their last probe`,
  lb_race_size: about(v.optional(integer(2, 64), 8))`With "race", how many of the fastest servers are asked`,
  lb_hedge_percent: about(v.optional(integer(1, 100), 15))`
    With "hedge", the most extra queries, as a percentage of cache misses. A worker can save up 32 for a burst`,
  force_tcp: about(flag(false))`Use TCP for DNSCrypt, bootstrap lookups and "$BOOTSTRAP"`,
  bootstrap_resolvers: about(list(ipEndpoint))`
    Plain resolvers that look up a server which has a host name and no address`,
  fallback_resolvers: about(list(ipEndpoint))`The old name of "bootstrap_resolvers", used if that is empty`,
  ignore_system_dns: about(flag(true))`If off, the system's resolver may look up a server's host name`,
  cert_refresh_delay: about(v.optional(integer(1, 525_600), 240))`
    Minutes between probes of a server, and between fetches of its DNSCrypt certificates`,
  cert_refresh_concurrency: about(v.optional(integer(1, 1000), 10))`How many servers are probed at a time`,
  forwarding_rules: about(v.optional(path))`A file of domains, each with the servers to ask for it`,
};

const brokenImplementations = table({
  fragments_blocked: about(list(text, FRAGMENTS_BLOCKED))`
    DNSCrypt servers that lose fragmented datagrams, so that UDP queries to them are kept small`,
  broken_query_padding: about(list(text))`The old name of "fragments_blocked". Both lists apply`,
});

const route = table({
  server_name: about(text)`The server's name, or "*" for every server without a route of its own`,
  via: about(list(text))`Relay names, relay stamps, or "*" for every relay. It must not be empty`,
});

const anonymizedDns = table({
  routes: about(list(route))`Which relays reach which server`,
  skip_incompatible: about(flag(false))`
    Leave out a server whose route cannot be used, even with "allow_direct", and a routed one in "fragments_blocked"`,
  direct_cert_fallback: about(flag(false))`
    Fetch the certificates, and nothing else, directly once the relays have failed or had 40% of "timeout". This shows
    the server this host's address, and is logged`,
  allow_direct: about(flag(false))`
    Ask a server directly, with a warning, if its route cannot be used. Otherwise such a server is left out`,
});

const dnscrypt = {
  cert_ignore_timestamp: about(flag(false))`
    For hosts that need DNS to set their clock: accept a certificate outside its dates, until the clock has once been
    within those of one of that server's certificates`,
  dnscrypt_ephemeral_keys: about(flag(false))`
    Make a new key for every query, so that the key does not link queries. Each costs a key exchange`,
  pqdnscrypt: about(flag(true))`Accept post-quantum (X-Wing) certificates`,
  broken_implementations: about(v.optional(brokenImplementations, {}))`Workarounds for faulty servers`,
  anonymized_dns: about(v.optional(anonymizedDns, {}))`Relays, which hide this host's address from a DNSCrypt server`,
};

const credential = table({
  server_name: about(v.optional(text, "*"))`
    The server's name, or "*" for every TLS or QUIC server without an entry of its own`,
  client_cert: about(v.optional(path))`The client certificate and its chain, as PEM`,
  client_key: about(v.optional(path))`Its key, as PEM without a passphrase`,
  root_ca: about(v.optional(path))`
    PEM certificates to trust besides the built-in roots or "ca_file". It may be given alone`,
});

const credentials = table({ creds: about(list(credential))`One entry for each server` });

const tls = {
  http3: about(flag(false))`
    Move a DoH server to HTTP/3 once it offers that on the same port. Not with a proxy, certificate hashes or a "tls_*"
    key`,
  http3_probe: about(flag(false))`Try HTTP/3 first, without waiting for an offer. The exceptions are those of "http3"`,
  ...suppliable("proxy", v.optional(text))`
    A SOCKS proxy for DoH, DoT, "tcp://" and DNSCrypt: "socks5://[user:password@]host[:port]", port 1080 by default`,
  ...suppliable("http_proxy", v.optional(text))`
    An HTTP proxy that carries the same by CONNECT: "http://[user:password@]host[:port]", port 80 by default`,
  keepalive: about(v.optional(integer(0, 32_767), 5))`
    Seconds of quiet before TCP keep-alive probes, or 0 for none. Not for DoH connections made by Bun's "fetch"`,
  tls_disable_session_tickets: about(flag(false))`
    Resume no TLS session. Only DoH connections made by Bun's "fetch" ever resume one`,
  tls_prefer_rsa: about(flag(false))`Use TLS 1.2 at most, with the ECDHE-RSA suites first`,
  tls_key_log_file: about(v.optional(outputPath))`
    For debugging: a file to which TLS secrets are appended, in the key log format. It is created with mode 0600, and
    grows without limit`,
  doh_client_x509_auth: about(v.optional(credentials, {}))`Client certificates for TLS and QUIC servers`,
  tls_client_auth: about(v.optional(credentials))`
    The old name of "[doh_client_x509_auth]". An entry here is an error: rename the table`,
};

const caching = {
  cache: about(flag(true))`Cache answers`,
  cache_size: about(v.optional(integer(1, 8_000_000), 65_536))`
    Entries of ordinary size. Each allows about 320 bytes of memory, taken only as the cache fills. A large answer
    counts as several`,
  cache_min_ttl: about(v.optional(seconds, 60))`
    Shorter TTLs are raised to this many seconds, even above "cache_max_ttl". Not for a forwarded domain, and never past
    a record's signature`,
  cache_max_ttl: about(v.optional(seconds, 86_400))`Longer TTLs are lowered to this many seconds`,
  cache_neg_min_ttl: about(v.optional(seconds, 60))`As "cache_min_ttl", for NXDOMAIN and empty answers`,
  cache_neg_max_ttl: about(v.optional(seconds, 600))`As "cache_max_ttl", for NXDOMAIN and empty answers`,
  cache_neg_ttl: about(v.optional(seconds, 0))`
    Seconds. If above 0, it sets both "cache_neg_min_ttl" and "cache_neg_max_ttl"`,
  cache_failure_ttl: about(v.optional(integer(0, 300), 2))`
    Seconds for which a question that failed at every server fails at once (RFC 9520)`,
  cache_serve_stale: about(v.optional(seconds, 86_400))`
    Seconds past its expiry for which an answer may be served stale, or 0 for never`,
  cache_prefetch: about(flag(false))`Refresh names in use in the last tenth of their TTL, or its last three seconds`,
  cache_prefetch_threshold: about(v.optional(integer(0, 255), 2))`Hits after which a name counts as in use`,
  cache_prefetch_window: about(v.optional(integer(1, 30 * 86_400), 7200))`
    Seconds without a query after which a name's hits are forgotten`,
  cache_prefetch_rate: about(v.optional(integer(1, 100_000), 100))`The most prefetches a second`,
  cache_rotate: about(flag(false))`
    Shuffle the A or AAAA records of each cached or forwarded answer, so that clients spread over them. Aliases keep
    their order. Local zones have their own "rotate"`,
  cache_exclude: about(list(domain))`Domains that are never cached, with their subdomains`,
};

/** What is added to the queries that go upstream. */
const additions = {
  edns_client_subnet: about(list(network))`
    Networks, of which one is sent upstream as the client's subnet (RFC 7871). If the client gives a subnet, that is
    sent instead`,
  ecs_forward: about(flag(false))`Send the subnet that a client gives, even without "edns_client_subnet"`,
  ecs_from_client: about(flag(false))`If a client gives no subnet, send the network of its address`,
  ecs_ipv4_prefix: about(v.optional(integer(0, 32), 24))`The most bits of a client's IPv4 address that are sent`,
  ecs_ipv6_prefix: about(v.optional(integer(0, 128), 56))`The most bits of a client's IPv6 address that are sent`,
  query_meta: about(list(text))`Strings to send in a TXT record with each query, to the default servers only`,
};

const monitoringUi = v.looseObject(
  {
    enabled: about(v.optional(boolean))`No effect. Warns if on. Use "resolver top"`,
    prometheus_enabled: about(v.optional(boolean))`No effect. Use "/metrics" in "[admin]"`,
  },
  "expected a [table]",
);

/** dnscrypt-proxy's keys for things that this resolver does not do. */
const inapplicable = {
  odoh_servers: about(flag(false))`No effect: there is no Oblivious DoH. Warns if on`,
  refused_code_in_responses: about(flag(false))`No effect. Warns if on. Write "blocked_query_response = 'refused'"`,
  tls_cipher_suite: about(list(integer(0, 0xffff)))`
    No effect, as in dnscrypt-proxy. Warns unless empty. See "tls_prefer_rsa"`,
  timeout_load_reduction: about(v.optional(v.number("expected a number")))`
    No effect: "tcp_idle_timeout" and "max_clients" bound TCP clients. Warns unless 0 or 0.75`,
  netprobe_address: about(v.optional(text))`No effect: see "netprobe_timeout"`,
  netprobe_timeout: about(v.optional(v.number("expected a number")))`
    No effect: serving starts at once, and upstreams are retried until they are up. Warns unless 0 or 60`,
  monitoring_ui: about(
    v.optional(monitoringUi),
  )`No effect: there is no web interface. Any other key is accepted here too`,
};

/** docs/reference/settings.md follows this order. */
export const configSchema = table({
  ...serving,
  ...servers,
  ...exchanges,
  ...dnscrypt,
  ...tls,
  ...caching,
  ...additions,
  ...dnssecSettings,
  ...blockingSettings,
  ...deviceSettings,
  ...localSettings,
  ...filterSettings,
  ...listenerSettings,
  ...abuseSettings,
  ...logSettings,
  ...adminSettings,
  ...redisSettings,
  ...zoneSettings,
  ...keySettings,
  ...ruleSettings,
  ...pluginSettings,
  ...inapplicable,
});

export type Config = v.InferOutput<typeof configSchema>;

const upstreamSettings = { ...servers, ...exchanges, ...dnscrypt, ...tls, ...additions };

/** The settings that upstream connections depend on, besides the servers themselves. The names are `Config`'s. */
export const UPSTREAM_KEYS = Object.keys(upstreamSettings) as (keyof Config)[];
