/** Which entries of a source may be used. Static entries are not filtered. */
import { isIP } from "node:net";
import type { Config } from "../../config/schema.ts";
import { addressOf, type ServerRoute } from "./route.ts";
import type { StampClaims, DnsStamp } from "./stamp.ts";

/** Why a source's stamp is left out, or `undefined` if it passes. */
export function exclusionOf({ route, claims }: DnsStamp, config: Config): string | undefined {
  return byProtocol(route, config) ?? byFamily(route, config) ?? byClaims(claims, config);
}

function byProtocol({ protocol }: ServerRoute, config: Config): string | undefined {
  if (protocol === "udp") return "unencrypted servers are never taken from a source";
  if (protocol === "dnscrypt" && !config.dnscrypt_servers) return "dnscrypt_servers is false";
  if (protocol === "https" && !config.doh_servers) return "doh_servers is false";
  return undefined;
}

function byFamily(route: ServerRoute, config: Config): string | undefined {
  // As in dnscrypt-proxy, turning both families off turns the filter off.
  if (config.ipv4_servers === config.ipv6_servers) return undefined;
  const family = isIP(addressOf(route) ?? "");
  if (family === 4 && !config.ipv4_servers) return "ipv4_servers is false";
  if (family === 6 && !config.ipv6_servers) return "ipv6_servers is false";
  return undefined;
}

function byClaims(claims: StampClaims, config: Config): string | undefined {
  if (config.server_names.length > 0) return undefined;
  if (config.require_dnssec && !claims.dnssec) return "require_dnssec is true";
  if (config.require_nolog && !claims.noLog) return "require_nolog is true";
  if (config.require_nofilter && !claims.noFilter) return "require_nofilter is true";
  return undefined;
}
