/** Gives the reason for each Blocky setting that was not imported: it was not in use, or it has no equivalent. */
import type { Setting } from "./setting.ts";

/** Sections that do nothing unless their `enable` is set. */
const SWITCHED = ["prometheus", "dns64", "rateLimit", "rebindingProtection", "http3"];

const WITHOUT_EQUIVALENT: Record<string, string> = {
  "blocking.loading.downloads": "timeouts and retries of downloads are fixed",
  "blocking.downloadTimeout": "timeouts and retries of downloads are fixed",
  "blocking.downloadAttempts": "timeouts and retries of downloads are fixed",
  "blocking.downloadCooldown": "timeouts and retries of downloads are fixed",
  "blocking.loading.concurrency": "lists are downloaded one at a time",
  "blocking.processingConcurrency": "lists are downloaded one at a time",
  "blocking.loading.maxErrorsPerSource": "bad lines are skipped, however many; see `resolver lists --skipped`",
  "clientLookup.singleNameOrder": "clients' names are not looked up",
  "conditional.fallbackUpstream": "a name that its servers do not know is not tried at the default ones",
  "customDNS.fallbackUpstream": "a name that has no custom record always goes upstream",
  "hostsFile.loading": "hosts files are read again at a reload, or by enable_hot_reload",
  "hostsFile.refreshPeriod": "hosts files are read again at a reload, or by enable_hot_reload",
  "hostsFile.filterLoopback": "loopback addresses in hosts files are served like any other",
  "upstreams.init": "serving starts at once, and upstreams are retried until they are up",
  startVerifyUpstream: "serving starts at once, and upstreams are retried until they are up",
  "upstreams.userAgent": "the user agent cannot be set",
  connectIPVersion: "ipv4_servers and ipv6_servers choose the families",
  minTlsServeVersion: "the least TLS version cannot be set",
  "log.timestamp": "the form of the application log's lines is fixed",
  "queryLog.logRetentionDays": "set log_files_max_age and log_files_max_backups",
};

/** Call it last. */
export function explainUnread(root: Setting): void {
  const unused = (setting: Setting, why: string): void => setting.reportUnread(`was not in use, since ${why}`);
  for (const key of SWITCHED) if (!root.get(`${key}.enable`).flag()) unused(root.get(key), `${key}.enable is off`);
  const [caching, queryLog, redis] = ["caching", "queryLog", "redis"].map((key) => root.get(key));
  if (caching.get("maxTime").word().startsWith("-")) unused(caching, "the cache is off");
  if (!caching.get("prefetching").flag()) {
    for (const key of caching.entries()) if (/^prefetch/i.test(key.name)) unused(key, "prefetching is off");
  }
  if (queryLog.get("type").word() === "none") unused(queryLog, "the query log is off");
  if (!redis.get("address").given) unused(redis, "redis has no address");
  if (!["ports.tls", "ports.https", "tlsPort", "httpsPort"].some((key) => root.get(key).given)) {
    for (const key of ["certFile", "keyFile"]) unused(root.get(key), "no TLS port is open");
  }
  if (!root.get("ports.http", "httpPort").given) root.get("prometheus").reportUnread("add [admin] to serve /metrics");
  for (const [key, reason] of Object.entries(WITHOUT_EQUIVALENT)) root.get(key).reportUnread(reason);
  root.reportUnread("has no equivalent, or is misspelt");
}
