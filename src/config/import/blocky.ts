/** A Blocky configuration. Where its defaults differ from ours, they are written out. */
import { join } from "node:path";
import { parseEndpoint } from "../../wire/address.ts";
import { importClients } from "./blocky-clients.ts";
import { importLists } from "./blocky-lists.ts";
import { importLocalNames } from "./blocky-local.ts";
import { explainUnread } from "./blocky-unread.ts";
import { BlockyUpstreams } from "./blocky-upstreams.ts";
import { type TomlDraft, unlessEmpty } from "./draft.ts";
import type { Setting } from "./setting.ts";
import { certificateOf, milliseconds, pathOf, seconds, YEAR } from "./values.ts";

const DEFAULT_CACHE_ITEMS = 10_000;
const LOG_LEVELS = { trace: 0, debug: 0, info: 2, warn: 3, warning: 3, error: 4, fatal: 4 };

export function fromBlocky(root: Setting, draft: TomlDraft): void {
  importListeners(root, draft);
  const upstreams = new BlockyUpstreams(root, draft);
  const serverGroups = upstreams.importGroups();
  importCache(root.get("caching"), draft);
  importFilters(root, draft);
  importClients(root, draft, importLists(root.get("blocking"), draft), serverGroups);
  importLocalNames(root, draft, upstreams);
  upstreams.importBootstrap();
  importSubnets(root.get("ecs"), draft);
  importRateLimit(root.get("rateLimit"), draft);
  importQueryLog(root.get("queryLog"), root.get("log.privacy", "logPrivacy").flag(), draft);
  importRedis(root.get("redis"), draft);
  importDnssec(root.get("dnssec"), draft);
  explainUnread(root);
}

function importDnssec(dnssec: Setting, draft: TomlDraft): void {
  if (!dnssec.get("validate").flag()) return dnssec.skip();
  const anchors = dnssec.get("trustAnchors");
  const records = unlessEmpty(anchors.texts().map((record) => record.trim()));
  draft.table(["dnssec"], { validate: true, trust_anchors: records });
  dnssec.get("validate").changed("zones signed with SHA-1 or Ed448 count as unsigned; see allow_sha1");
  if (records !== undefined) anchors.changed("the built-in root keys stay, unless one of these is for the root");
  for (const key of ["maxChainDepth", "maxUpstreamQueries", "maxNSEC3Iterations", "clockSkewToleranceSec"])
    dnssec.get(key).leaveOut("the limits of validation are fixed");
  dnssec.get("cacheExpirationHours").leaveOut("validated keys are kept for their TTL");
}

function addresses(ports: Setting): string[] {
  return ports.commaList().map((port) => port.replace(/^:?(\d+)$/, "[::]:$1").replace(/^localhost:/, "127.0.0.1:"));
}

function importListeners(root: Setting, draft: TomlDraft): void {
  const dns = root.get("ports.dns", "port");
  draft.set("Serving", {
    listen_addresses: dns.given ? addresses(dns) : ["[::]:53"],
    log_level: root.get("log.level", "logLevel").choice(LOG_LEVELS, "info"),
    log_format: root.get("log.format", "logFormat").choice({ text: undefined, json: "json" }, "text"),
    extended_errors: root.get("ede.enable").flag(),
  });
  dns.changed("only loopback and private networks are served; list any others in allowed_clients");

  const [cert, key] = [root.get("certFile"), root.get("keyFile")];
  const certificate = cert.given && key.given ? certificateOf(cert, key) : undefined;
  const [tls, https] = [root.get("ports.tls", "tlsPort"), root.get("ports.https", "httpsPort")];
  if (certificate === undefined) {
    for (const port of [tls, https]) port.leaveOut("no self-signed certificate is made; set certFile and keyFile");
  }
  if (certificate && tls.given) draft.table(["local_dot"], { listen_addresses: addresses(tls), ...certificate });
  if (certificate && https.given) {
    const [path, http3] = [root.get("ports.dohPath").text("/dns-query"), root.get("http3.enable").flag()];
    draft.table(["local_doh"], { listen_addresses: addresses(https), ...certificate, path, http3 });
    https.changed("serves DoH alone, and believes X-Forwarded-For only from local_doh.trusted_proxies");
  }
  root.get("ports.proxyProtocol").leaveOut("list the proxies in proxy_protocol_from; only version 2 is read");

  const http = root.get("ports.http", "httpPort");
  if (!http.given) return;
  const port = parseEndpoint(addresses(http)[0] ?? "")?.port;
  if (port === undefined) throw http.error("expected a port, or an address and a port");
  draft.table(["admin"], { listen_address: `127.0.0.1:${port}` });
  root.get("prometheus.enable").skip();
  if (root.get("prometheus.path").text("/metrics") !== "/metrics")
    root.get("prometheus.path").leaveOut("it is /metrics");
  http.changed("became [admin], on loopback, with other routes and metric names; for plain DoH, add [local_doh]");
}

function importCache(caching: Setting, draft: TomlDraft): void {
  if (milliseconds(caching.get("maxTime"), "0") < 0) return draft.set("Cache", { cache: false });
  const [size, negative] = [caching.get("maxItemsCount"), caching.get("cacheTimeNegative")];
  const negativeTtl = milliseconds(negative, "30m") < 0 ? 0 : seconds(negative, "30m");
  draft.set("Cache, with times in seconds", {
    cache_size: size.clamp(size.integer() || DEFAULT_CACHE_ITEMS, 1, 8_000_000),
    cache_min_ttl: seconds(caching.get("minTime"), "0"),
    cache_max_ttl: seconds(caching.get("maxTime"), "0") || YEAR,
    cache_neg_min_ttl: negativeTtl,
    cache_neg_max_ttl: negativeTtl,
    cache_serve_stale: 0,
  });
  caching.get("exclude").leaveOut("cache_exclude takes domains, not patterns");
  if (!caching.get("prefetching").flag()) return;
  const [threshold, window] = [caching.get("prefetchThreshold"), caching.get("prefetchExpires")];
  draft.set("Prefetching", {
    cache_prefetch: true,
    // Blocky wants more queries than this. The first is a miss, which leaves this many hits.
    cache_prefetch_threshold: threshold.clamp(threshold.integer(5), 0, 255),
    cache_prefetch_window: window.clamp(seconds(window, "2h"), 1, 30 * 86_400),
  });
  const tracked = caching.get("prefetchMaxItemsCount");
  if (tracked.integer() > 0) tracked.changed("every cached name is tracked, so cache_size is the bound");
}

function importFilters(root: Setting, draft: TomlDraft): void {
  const types = root.get("filtering.queryTypes").commaList();
  if (root.get("disableIPv6").flag()) types.push("AAAA");
  if (types.length > 0 && ["customDNS", "hostsFile"].some((key) => root.get(key).given)) {
    root.get("filtering.queryTypes").changed("local names are answered even for these types");
  }
  const special = root.get("specialUseDomains.enable").flag(true);
  const appendixG = root.get("specialUseDomains.rfc6762-appendixG");
  const undelegated = appendixG.flag(true) && special;
  if (undelegated) appendixG.changed("block_undelegated covers more domains, such as example and fritz.box");
  else if (special) appendixG.changed("names under test now go upstream too");
  const fqdnOnly = root.get("fqdnOnly.enable");
  if (fqdnOnly.flag()) fqdnOnly.changed("applies to A and AAAA queries, after local and forwarded names");
  draft.set("Filters", {
    blocked_query_types: unlessEmpty([...new Set(types)]),
    block_special_use: special,
    block_undelegated: undelegated,
    block_unqualified: fqdnOnly.flag() || undefined,
    block_rebinding: root.get("rebindingProtection.enable").flag() || undefined,
    rebinding_exceptions: unlessEmpty(root.get("rebindingProtection.allowedDomains").texts()),
    block_firefox_canary: false,
    minimal_any: false,
  });
  if (!root.get("dns64.enable").flag()) return;
  draft.table(["dns64"], { prefix: unlessEmpty(root.get("dns64.prefixes").texts()) ?? ["64:ff9b::/96"] });
}

function importSubnets(ecs: Setting, draft: TomlDraft): void {
  const [ipv4, ipv6] = [ecs.get("ipv4Mask").integer(), ecs.get("ipv6Mask").integer()];
  const [masks, forward] = [ipv4 + ipv6 > 0, ecs.get("forward").flag()];
  if (ecs.get("useAsClient").flag()) ecs.get("useAsClient").leaveOut("have the forwarder use proxy_protocol_from");
  if (!masks && !forward) return;
  const prefixes = masks ? { ecs_from_client: true, ecs_ipv4_prefix: ipv4, ecs_ipv6_prefix: ipv6 } : {};
  draft.set("Client subnets sent upstream", { ecs_forward: forward, ...prefixes });
  ecs.changed("private subnets are never sent, nor more bits than ecs_ipv4_prefix and ecs_ipv6_prefix");
}

function importRateLimit(limit: Setting, draft: TomlDraft): void {
  if (!limit.get("enable").flag()) return;
  const qps = limit.get("rate").integer();
  draft.table(["rate_limit"], {
    qps,
    burst: limit.get("burst").integer() || 2 * qps,
    slip: 0,
    ipv4_prefix: limit.get("ipv4Prefix").integer(32),
    ipv6_prefix: limit.get("ipv6Prefix").integer(64),
    exempt: unlessEmpty(limit.get("allowlist").texts()),
  });
  limit.changed("over a connection, a limited query gets REFUSED instead of silence");
}

function importQueryLog(log: Setting, isPrivate: boolean, draft: TomlDraft): void {
  const type = log.get("type").word("console");
  if (type === "none") return;
  // The application log names no queries, so the query log is all that `log.privacy` bears on.
  if (isPrivate) return log.leaveOut("log.privacy hides names, so no query is logged; add [query_log] to log them");
  if (!type.startsWith("csv")) {
    log.skip();
    return log.get("type").changed(`queries are not logged to ${type}; to log them to a file, add [query_log]`);
  }
  // Logging more than the operator chose to would cost privacy.
  if (log.get("fields").given || log.get("ignore").given) {
    return log.leaveOut("it limits what is logged, which does not carry over; add [query_log] to log everything");
  }
  draft.table(["query_log"], { file: join(pathOf(log.get("target")), "queries.log"), format: "tsv" });
  log.changed("all clients share one file, with other columns, rotated by size");
}

function importRedis(redis: Setting, draft: TomlDraft): void {
  const [address, user, password] = ["address", "username", "password"].map((key) => redis.get(key).text());
  if (address === "") return;
  if (parseEndpoint(address) === undefined || redis.get("sentinelAddresses").given || password.startsWith("file:")) {
    return redis.leaveOut("Sentinel, sockets and password files do not carry over; write [redis] url");
  }
  const login = user + password === "" ? "" : `${encodeURIComponent(user)}:${encodeURIComponent(password)}@`;
  draft.table(["redis"], { url: `redis://${login}${address}/${redis.get("database").integer()}` });
  redis.changed("nothing is shared with instances of Blocky");
}
