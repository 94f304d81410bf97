/** Values that dnscrypt-proxy runs with and the schema would refuse, turned into what they mean there. */
import * as v from "valibot";
import type { Problems } from "./problems.ts";
import { configSchema } from "./schema.ts";
import { rangeOf } from "./values.ts";

/** In dnscrypt-proxy's keys an empty string is the same as no key. */
const MAY_BE_EMPTY = [
  /^(user_name|proxy|http_proxy|lb_strategy|blocked_query_response|tls_key_log_file|log_file)$/,
  /^(forwarding_rules|cloaking_rules|sources\..+\.(url|format))$/,
  /^(query_log|nx_log|captive_portals|ip_encryption|local_doh|doh_client_x509_auth)\./,
  /^((blocked|allowed)_(names|ips)|blacklist|whitelist|ip_blacklist)\./,
];

/** dnscrypt-proxy takes any number for these. */
const CLAMPED = [
  "max_clients",
  "timeout",
  "keepalive",
  "cert_refresh_concurrency",
  "cache_size",
  "cache_min_ttl",
  "cache_max_ttl",
  "cache_neg_min_ttl",
  "cache_neg_max_ttl",
  "cache_neg_ttl",
  "reject_ttl",
  "cloak_ttl",
  "log_level",
] as const;

/** What dnscrypt-proxy makes of a `cert_refresh_delay` that is too short. */
const LEAST_REFRESH_MINUTES = 60;

/** `key` is a dotted path, in lower case. */
export function meansUnset(key: string, value: unknown): boolean {
  return value === "" && MAY_BE_EMPTY.some((keys) => keys.test(key));
}

export function correctValues(document: Record<string, unknown>, problems: Problems): void {
  const replace = (key: string, value: string | number, fault: string): void => {
    problems.warn(key, `${JSON.stringify(document[key])} is ${fault}; using ${JSON.stringify(value)}`);
    document[key] = value;
  };
  for (const key of CLAMPED) {
    const given = document[key];
    const { minimum = -Infinity, maximum = Infinity } = rangeOf(configSchema.entries[key]);
    if (typeof given !== "number") continue;
    if (given > maximum) replace(key, maximum, "too high");
    // At their minimum almost nothing would be answered, so these two stay errors.
    else if (given < minimum && key !== "timeout" && key !== "max_clients") replace(key, minimum, "too low");
  }
  const { cert_refresh_delay: delay, lb_strategy: strategy, listen_addresses: addresses } = document;
  if (typeof delay === "number" && delay < 1) replace("cert_refresh_delay", LEAST_REFRESH_MINUTES, "too low");
  if (typeof strategy === "string") {
    const { issues } = v.safeParse(configSchema.entries.lb_strategy, strategy);
    if (issues) replace("lb_strategy", "wp2", `unknown (${issues[0].message})`);
  }
  if (Array.isArray(addresses)) document.listen_addresses = addresses.map(withHost);
}

function withHost(address: unknown): unknown {
  return typeof address === "string"
    ? address.replace(/^:(?=\d+$)/, "[::]:").replace(/^localhost:/i, "127.0.0.1:")
    : address;
}
