/** Every setting, with its type and default. docs/reference/configuration-file.md says what each one means. */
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
import { boolean, choice, domain, flag, integer, ipEndpoint, list, named, network, parsed } from "./values.ts";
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
  listen_addresses: list(ipEndpoint, ["127.0.0.1:53"]),
  allowed_clients: list(network, NEARBY_NETWORKS),
  denied_clients: list(network),
  ...suppliable("instance_name", v.optional(instanceName)),
  shutdown_delay: v.optional(integer(0, 600), 0),
  workers: v.optional(integer(1, MAX_WORKERS), () => Math.min(MAX_DEFAULT_WORKERS, availableParallelism())),
  state_dir: v.optional(outputPath),
  user_name: v.optional(text),
  max_clients: v.optional(integer(1, 1_000_000), 4096),
  max_udp_size: v.optional(integer(CLASSIC_UDP_BYTES, 4096), SAFE_UDP_BYTES),
  extended_errors: flag(true),
  udp_batching: flag(true),
  tcp_idle_timeout: v.optional(integer(1, 3600), 10),
  enable_hot_reload: flag(false),
  log_level: v.optional(integer(0, 6), 2),
};

const servers = {
  static: named(
    table({ stamp: v.optional(text), url: v.optional(text), server_name: v.optional(text), ca_file: v.optional(path) }),
  ),
  sources: named(
    table({
      cache_file: path,
      minisign_key: text,
      format: v.optional(choice("v2"), "v2"),
      prefix: v.optional(text, ""),
      urls: list(text),
      url: v.optional(text),
      refresh_delay: v.optional(integer(0, 1_000_000)),
      cache_ttl: v.optional(integer(0, 1_000_000)),
    }),
  ),
  server_names: list(text),
  disabled_server_names: list(text),
  ipv4_servers: flag(true),
  ipv6_servers: flag(false),
  dnscrypt_servers: flag(true),
  doh_servers: flag(true),
  require_dnssec: flag(false),
  require_nolog: flag(true),
  require_nofilter: flag(true),
  offline_mode: flag(false),
};

const exchanges = {
  timeout: v.optional(integer(10, 60_000), 5000),
  lb_strategy: v.optional(strategy, "wp2"),
  lb_estimator: flag(true),
  lb_race_size: v.optional(integer(2, 64), 8),
  lb_hedge_percent: v.optional(integer(1, 100), 15),
  forwarding_rules: v.optional(path),
  force_tcp: flag(false),
  bootstrap_resolvers: list(ipEndpoint),
  fallback_resolvers: list(ipEndpoint),
  ignore_system_dns: flag(true),
  cert_refresh_delay: v.optional(integer(1, 525_600), 240),
  cert_refresh_concurrency: v.optional(integer(1, 1000), 10),
  cert_ignore_timestamp: flag(false),
  dnscrypt_ephemeral_keys: flag(false),
  broken_implementations: v.optional(
    table({ fragments_blocked: list(text, FRAGMENTS_BLOCKED), broken_query_padding: list(text) }),
    {},
  ),
};

const credentials = table({
  creds: list(
    table({
      server_name: v.optional(text, "*"),
      client_cert: v.optional(path),
      client_key: v.optional(path),
      root_ca: v.optional(path),
    }),
  ),
});

const privacy = {
  http3: flag(false),
  http3_probe: flag(false),
  ...suppliable("proxy", v.optional(text)),
  ...suppliable("http_proxy", v.optional(text)),
  keepalive: v.optional(integer(0, 32_767), 5),
  tls_disable_session_tickets: flag(false),
  tls_prefer_rsa: flag(false),
  tls_key_log_file: v.optional(outputPath),
  doh_client_x509_auth: v.optional(credentials, {}),
  tls_client_auth: v.optional(credentials),
  pqdnscrypt: flag(true),
  anonymized_dns: v.optional(
    table({
      routes: list(table({ server_name: text, via: list(text) })),
      skip_incompatible: flag(false),
      direct_cert_fallback: flag(false),
      allow_direct: flag(false),
    }),
    {},
  ),
};

const caching = {
  cache: flag(true),
  cache_size: v.optional(integer(1, 8_000_000), 65_536),
  cache_min_ttl: v.optional(seconds, 60),
  cache_max_ttl: v.optional(seconds, 86_400),
  cache_neg_min_ttl: v.optional(seconds, 60),
  cache_neg_max_ttl: v.optional(seconds, 600),
  cache_neg_ttl: v.optional(seconds, 0),
  cache_failure_ttl: v.optional(integer(0, 300), 2),
  cache_serve_stale: v.optional(seconds, 86_400),
  cache_prefetch: flag(false),
  cache_prefetch_threshold: v.optional(integer(0, 255), 2),
  cache_prefetch_window: v.optional(integer(1, 30 * 86_400), 7200),
  cache_prefetch_rate: v.optional(integer(1, 100_000), 100),
  cache_rotate: flag(false),
  cache_exclude: list(domain),
};

/** What is added to the queries that go upstream. */
const additions = {
  edns_client_subnet: list(network),
  ecs_forward: flag(false),
  ecs_from_client: flag(false),
  ecs_ipv4_prefix: v.optional(integer(0, 32), 24),
  ecs_ipv6_prefix: v.optional(integer(0, 128), 56),
  query_meta: list(text),
};

/** dnscrypt-proxy's keys for things that this resolver does not do. */
const inapplicable = {
  odoh_servers: flag(false),
  tls_cipher_suite: list(integer(0, 0xffff)),
  timeout_load_reduction: v.optional(v.number("expected a number")),
  netprobe_address: v.optional(text),
  netprobe_timeout: v.optional(v.number("expected a number")),
  monitoring_ui: v.optional(
    v.looseObject({ enabled: v.optional(boolean), prometheus_enabled: v.optional(boolean) }, "expected a [table]"),
  ),
};

export const configSchema = table({
  ...serving,
  ...servers,
  ...exchanges,
  ...privacy,
  ...caching,
  ...dnssecSettings,
  ...blockingSettings,
  ...deviceSettings,
  ...localSettings,
  ...filterSettings,
  ...additions,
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

/** The settings that upstream connections depend on, besides the servers themselves. The names are `Config`'s. */
export const UPSTREAM_KEYS = Object.keys({ ...servers, ...exchanges, ...privacy, ...additions }) as (keyof Config)[];
