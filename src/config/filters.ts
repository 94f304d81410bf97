/** Filters by query type and by answer, and DNS64. docs/reference/filters.md says what each setting means. */
import * as v from "valibot";
import { parseNetwork } from "../wire/address.ts";
import { typeFromText } from "../wire/types.ts";
import { domain, flag, ipEndpoint, list, parsed, table } from "./values.ts";

/** RFC 6052 §2.2. */
export const NAT64_PREFIX_BITS = [96, 64, 56, 48, 40, 32];

const recordType = parsed(typeFromText, "a record type, such as 'HTTPS' or 'TYPE65'");

const nat64Prefix = parsed((given) => {
  const prefix = given.includes(":") ? parseNetwork(given) : undefined;
  return prefix && NAT64_PREFIX_BITS.includes(prefix.bits) && prefix.address[2] >>> 24 === 0 ? prefix : undefined;
}, "an IPv6 prefix of 32, 40, 48, 56, 64 or 96 bits whose bits 64 to 71 are zero, such as '64:ff9b::/96'");

export const filterSettings = {
  block_ipv6: flag(false),
  blocked_query_types: list(recordType),
  block_rebinding: flag(false),
  rebinding_exceptions: list(domain),
  dns64: v.optional(table({ prefix: list(nat64Prefix), resolver: list(ipEndpoint) }), {}),
};
