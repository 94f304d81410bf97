/** Rate limits, cookies and ANY. */
import * as v from "valibot";
import { suppliable } from "./supplied.ts";
import { about, array, flag, integer, list, named, network, table } from "./values.ts";

const amount = integer(1, 10_000_000);
const rates = {
  qps: about(amount)`Queries a second that a client can keep up`,
  burst: about(v.optional(amount))`
    Queries that a client can send at once after a pause; "qps" if unset. One web page can take 150`,
  name_qps: about(v.optional(amount))`As "qps", for one client and one name, whatever the type. No limit if unset`,
  name_burst: about(v.optional(amount))`As "burst", for one client and one name; "name_qps" if unset`,
};

export type Rates = v.InferOutput<v.ObjectSchema<typeof rates, undefined>>;

const NEEDS_NAME_QPS = "name_burst needs name_qps beside it";
const usesNameBurst = ({ name_qps, name_burst }: Rates): boolean => name_burst === undefined || name_qps !== undefined;

const networks = v.pipe(array(network), v.nonEmpty("expected an address or a network"));

const forwarder = v.pipe(
  table({ ...rates, networks: about(networks)`The forwarders' addresses and networks` }),
  v.check((given) => usesNameBurst(given), NEEDS_NAME_QPS),
);

const rateLimit = v.pipe(
  table({
    ...rates,
    slip: about(v.optional(integer(0, 100), 2))`
      One limited UDP query in this many, at random, gets a truncated reply (TC), which invites TCP. 0 means none`,
    ipv4_prefix: about(v.optional(integer(1, 32), 32))`IPv4 addresses that share this many bits are one client`,
    ipv6_prefix: about(v.optional(integer(1, 128), 64))`The same for IPv6. Use 128 for the hosts of one IPv6 LAN`,
    exempt: about(list(network))`Networks with no limit. Loopback is not exempt unless it is listed`,
    forwarders: about(named(forwarder))`
      Networks whose clients each get other limits, such as resolvers that ask for many. Nothing is inherited from
      "[rate_limit]"`,
  }),
  v.check((given) => usesNameBurst(given), NEEDS_NAME_QPS),
);

export type RateLimitSettings = v.InferOutput<typeof rateLimit>;

const cookieSecret = v.pipe(
  v.unknown(),
  v.rawTransform(({ dataset: { value }, addIssue, NEVER }): Uint8Array => {
    if (typeof value === "string" && /^[\da-f]{32}$/i.test(value.trim())) return Uint8Array.fromHex(value.trim());
    // Without an input, the error cannot quote the secret.
    addIssue({ message: "expected 32 hex digits in quotes, as from `openssl rand -hex 16`", input: null });
    return NEVER;
  }),
);

export const abuseSettings = {
  rate_limit: about(v.optional(rateLimit))`Limits each client's queries. Without this table there is no limit`,
  cookies: about(flag(true))`Answer DNS cookies`,
  ...suppliable("cookie_secret", v.optional(cookieSecret))`
    32 hex digits, the same on all servers behind one address. If unset, it is random at each start`,
  minimal_any: about(flag(true))`Answer ANY queries without asking an upstream`,
};
