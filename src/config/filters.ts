/** Filters by query type and by answer, and DNS64. */
import * as v from "valibot";
import { parseNetwork } from "../wire/address.ts";
import { typeFromText } from "../wire/types.ts";
import { about, domain, flag, ipEndpoint, list, parsed, table } from "./values.ts";

/** RFC 6052 §2.2. */
export const NAT64_PREFIX_BITS = [96, 64, 56, 48, 40, 32];

const recordType = parsed(typeFromText, "a record type, such as 'HTTPS' or 'TYPE65'");

const nat64Prefix = parsed((given) => {
  const prefix = given.includes(":") ? parseNetwork(given) : undefined;
  return prefix && NAT64_PREFIX_BITS.includes(prefix.bits) && prefix.address[2] >>> 24 === 0 ? prefix : undefined;
}, "an IPv6 prefix of 32, 40, 48, 56, 64 or 96 bits whose bits 64 to 71 are zero, such as '64:ff9b::/96'");

const dns64 = table({
  prefix: about(list(nat64Prefix))`NAT64 prefixes of 32, 40, 48, 56, 64 or 96 bits, such as "64:ff9b::/96"`,
  resolver: about(list(ipEndpoint))`DNS64 servers from which the prefix is learned, if "prefix" is empty`,
});

export const filterSettings = {
  block_ipv6: about(flag(false))`The same as listing "AAAA" in "blocked_query_types"`,
  blocked_query_types: about(list(recordType))`
    Types that get an empty answer: names in any case, or numbers such as "TYPE65"`,
  block_rebinding: about(flag(false))`Refuse upstream answers that hold a private address`,
  rebinding_exceptions: about(list(domain))`Domains that, with their subdomains, may have private addresses`,
  dns64: about(v.optional(dns64, {}))`Makes AAAA records from A records, for a network that has only IPv6`,
};
