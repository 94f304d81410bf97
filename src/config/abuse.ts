/** Rate limits, cookies and ANY. docs/reference/abuse-control.md says what each setting means. */
import * as v from "valibot";
import { suppliable } from "./supplied.ts";
import { flag, integer, list, named, network, table } from "./values.ts";

const amount = integer(1, 10_000_000);
const rates = { qps: amount, burst: v.optional(amount), name_qps: v.optional(amount), name_burst: v.optional(amount) };

export type Rates = v.InferOutput<v.ObjectSchema<typeof rates, undefined>>;

const IDLE_NAME_BURST = "name_burst needs name_qps beside it";
const usesNameBurst = ({ name_qps, name_burst }: Rates): boolean => name_burst === undefined || name_qps !== undefined;

const networks = v.pipe(
  v.array(network, "expected a list in [brackets]"),
  v.nonEmpty("expected an address or a network"),
);

const forwarder = v.pipe(
  table({ ...rates, networks }),
  v.check((given) => usesNameBurst(given), IDLE_NAME_BURST),
);

const rateLimit = v.pipe(
  table({
    ...rates,
    slip: v.optional(integer(0, 100), 2),
    ipv4_prefix: v.optional(integer(1, 32), 32),
    ipv6_prefix: v.optional(integer(1, 128), 64),
    exempt: list(network),
    forwarders: named(forwarder),
  }),
  v.check((given) => usesNameBurst(given), IDLE_NAME_BURST),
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
  rate_limit: v.optional(rateLimit),
  cookies: flag(true),
  ...suppliable("cookie_secret", v.optional(cookieSecret)),
  minimal_any: flag(true),
};
