/** Every metric. A label's values are fixed or come from the configuration, never from a query. */
import { X509Certificate } from "node:crypto";
import type { Certificates } from "../listeners/certificates.ts";
import type { Policy } from "../pipeline/stages.ts";
import { PausedGroups } from "../policy/blocking/pauses.ts";
import { nameToText } from "../wire/name.ts";
import { typeToText } from "../wire/types.ts";
import type { ZoneData } from "../zones/zone-data.ts";
import type { UpstreamStats } from "./api.ts";
import type { Control } from "./control.ts";
import { counter, gauge, histogram, type Series } from "./exposition.ts";
import { type LocalStats, readStats } from "./stats.ts";

/** The rest are one series, so that a client cannot add more. */
const NAMED_TYPES = new Set("A NS CNAME SOA PTR MX TXT AAAA SRV NAPTR DS DNSKEY TLSA SVCB HTTPS ANY CAA".split(" "));

export function metricsOf(control: Control): string {
  const stats = readStats(control);
  return [
    ...queryMetrics(stats),
    typeMetric(control.counters.types),
    ...upstreamMetrics(stats.upstreams),
    ...policyMetrics(control.policy(), control.pauses.groups),
    ...listMetrics(control),
    certificateMetric(control.certificates()),
    signatureMetric(control.policy().zones),
    ...processMetrics(stats),
  ].join("");
}

function by(label: string, counts: Record<string, number>): Series {
  return Object.entries(counts).map(([value, count]) => [{ [label]: value }, count]);
}

function queryMetrics({ outcomes, protocols, rcodes, dnssec, latency, cache }: LocalStats): string[] {
  return [
    counter("queries_total", "Queries, by what became of them.", by("outcome", outcomes)),
    counter("queries_by_protocol_total", "Queries, by how they came.", by("protocol", protocols)),
    counter("responses_total", "Replies, by response code.", by("rcode", rcodes)),
    counter("dnssec_answers_total", "Validated answers, cached ones included.", by("status", dnssec ?? {})),
    histogram("query_duration_seconds", "How long replies waited. An immediate one counts as zero.", [[{}, latency]]),
    counter("cache_hits_total", "Queries answered from the cache, fresh or stale.", cache.hits),
    counter("cache_misses_total", "Queries that were forwarded or failed.", cache.misses),
    gauge("cache_entries", "Answers in the cache, expired ones included.", cache.entries),
    gauge("cache_capacity", "The cache_size setting.", cache.capacity),
  ];
}

function typeMetric(types: number[]): string {
  const counts: Record<string, number> = {};
  for (const [type, count] of types.entries()) {
    const name = NAMED_TYPES.has(typeToText(type)) ? typeToText(type) : "OTHER";
    counts[name] = (counts[name] ?? 0) + count;
  }
  return counter("queries_by_type_total", "Queries, by the type asked for.", by("type", counts));
}

function upstreamMetrics(upstreams: UpstreamStats[]): string[] {
  const each = <Value>(read: (upstream: UpstreamStats) => Value): Series<Value> =>
    upstreams.map((upstream) => [{ upstream: upstream.name }, read(upstream)]);
  const [up, queries, failures] = [each((it) => Number(it.up)), each((it) => it.queries), each((it) => it.failures)];
  const latencies = each((it) => it.latency);
  return [
    gauge("upstream_up", "0 from a failed probe until the server next replies.", up),
    counter("upstream_queries_total", "Queries sent, retries included and probes not.", queries),
    counter("upstream_failures_total", "Queries that got no usable answer.", failures),
    histogram("upstream_duration_seconds", "The time to a usable answer.", latencies),
  ];
}

function policyMetrics({ config, groups, lists }: Policy, pausedNames: string[]): string[] {
  const reports = lists?.reports ?? [];
  const loaded: Series = reports.map((report) => [{ list: report.name }, report.loaded]);
  const skipped: Series = reports.map((report) => [{ list: report.name }, report.skipped]);
  const pausedGroups = new PausedGroups(groups, pausedNames);
  const paused: Series = groups.map(({ name }, index) => [{ group: name }, Number(pausedGroups.has(index))]);
  return [
    gauge("list_rules", "Rules loaded from a list.", loaded),
    gauge("list_skipped_lines", "Lines of a list that were not understood.", skipped),
    gauge("blocking_paused", "1 while a group's blocking is paused.", paused),
    gauge("max_clients", "How many queries may wait for upstreams at once.", config.max_clients),
  ];
}

function listMetrics(control: Control): string[] {
  const downloads = control.downloads();
  const failures: Series = downloads.map((list) => [{ list: list.name }, list.failures]);
  const refreshed = downloads.flatMap(({ name, ageSeconds }): Series =>
    ageSeconds === undefined ? [] : [[{ list: name, source: "refresh" }, ageSeconds]],
  );
  const secondsSince = (unixMs: number): number => Math.max(0, Math.floor((control.clock.wall() - unixMs) / 1000));
  const others: Series = control
    .listDates()
    .map(({ name, source, unixMs }) => [{ list: name, source }, secondsSince(unixMs)]);
  return [
    counter("list_blocks_total", "Queries that a list blocked.", by("list", control.blocks())),
    gauge("list_download_failures", "Downloads of a list with refresh that have failed in a row.", failures),
    gauge("list_age_seconds", "Time since a list was last written or found to be current.", [...refreshed, ...others]),
  ];
}

function certificateMetric({ byListener, waiting }: Certificates): string {
  const expiries: Series = Object.entries(byListener).map(([listener, { cert }]) => [
    { listener },
    Date.parse(new X509Certificate(cert).validTo) / 1000,
  ]);
  // A missing certificate shows as expired, so that one alert covers both.
  for (const listener of waiting) expiries.push([{ listener }, 0]);
  return gauge(
    "certificate_expiry_timestamp_seconds",
    "When the certificate that a listener serves expires.",
    expiries,
  );
}

function signatureMetric(zones: ZoneData[]): string {
  const expiries: Series = [];
  for (const { origin, signing } of zones)
    if (signing !== undefined) expiries.push([{ zone: nameToText(origin) }, signing.expiry.expiration]);
  return gauge("zone_signature_expiry_timestamp_seconds", "When a signed zone's first record set expires.", expiries);
}

function processMetrics({ status, version, uptimeSeconds }: LocalStats): string[] {
  const reloads = by("result", { ok: status.reloads, failed: status.failedReloads });
  const redis: Series = status.redisUp === undefined ? [] : [[{}, Number(status.redisUp)]];
  return [
    counter("reloads_total", "Reloads of the configuration.", reloads),
    gauge(
      "last_reload_successful",
      "0 while what failed to reload is still the old one.",
      Number(status.lastReloadWorked),
    ),
    gauge("workers", "Workers that are listening.", status.workers),
    counter("worker_restarts_total", "Workers that were replaced.", status.workerRestarts),
    counter("log_lines_dropped_total", "Log lines that could not be written.", status.droppedLogLines),
    gauge("redis_up", "1 while Redis can be reached. Absent without [redis].", redis),
    gauge("resident_memory_bytes", "The process's resident memory.", process.memoryUsage.rss()),
    gauge("uptime_seconds", "Time since the process started.", uptimeSeconds),
    gauge("build_info", "Always 1.", [[{ version, bun: Bun.version }, 1]]),
  ];
}
