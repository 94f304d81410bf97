/** Lists, schedules, client groups and the blocked reply. docs/reference/blocking.md says what each setting means. */
import * as v from "valibot";
import { type Address, isIPv4, parseAddress } from "../wire/address.ts";
import { device } from "./devices.ts";
import { matchLog } from "./logs.ts";
import { schedules } from "./schedules.ts";
import { suppliable } from "./supplied.ts";
import { choice, flag, list, named, network, parsed, path, seconds, table, text } from "./values.ts";

export interface BlockAddresses {
  a: Address;
  aaaa: Address;
}

export type BlockForm = "hinfo" | "refused" | "nxdomain" | "null" | BlockAddresses;

function parseBlockForm(given: string): BlockForm | undefined {
  const form = given.toLowerCase().replace(/\s/g, "");
  if (form === "hinfo" || form === "refused" || form === "nxdomain" || form === "null") return form;
  const [, ipv4 = "", ipv6] = /^a:([\d.]+)(?:,aaaa:(.*:.*))?$/.exec(form) ?? [];
  const a = parseAddress(ipv4);
  const aaaa = ipv6 === undefined ? a : parseAddress(ipv6.replace(/^\[(.*)\]$/, "$1"));
  return a !== undefined && isIPv4(a) && aaaa !== undefined ? { a, aaaa } : undefined;
}

const downloadUrl = parsed(
  (given) => (/^https?:\/\//i.test(given) && URL.canParse(given) ? given : undefined),
  "an https:// or http:// URL",
);

const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** As milliseconds. */
const period = parsed((given) => {
  const written = given.toLowerCase().replace(/\s/g, "");
  if (!/^(\d+[smhd])+$/.test(written)) return undefined;
  const ms = written.matchAll(/(\d+)(\D)/g).reduce((sum, [, count, unit]) => sum + Number(count) * UNIT_MS[unit], 0);
  return ms >= UNIT_MS.m && ms <= 365 * UNIT_MS.d ? ms : undefined;
}, "a time in quotes from '1m' to '365d', such as '24h' or '1h30m'");

export const blockingSettings = {
  lists: named(
    table({
      files: list(path),
      rules: list(text),
      action: v.optional(choice("block", "allow"), "block"),
      exact: flag(false),
      url: v.optional(downloadUrl),
      refresh: v.optional(period),
      required: flag(false),
      ...matchLog,
    }),
  ),
  blocked_names: v.optional(table({ blocked_names_file: v.optional(path), ...matchLog }), {}),
  allowed_names: v.optional(table({ allowed_names_file: v.optional(path), ...matchLog }), {}),
  blocked_ips: v.optional(table({ blocked_ips_file: v.optional(path), ...matchLog }), {}),
  allowed_ips: v.optional(table({ allowed_ips_file: v.optional(path), ...matchLog }), {}),
  blacklist: v.optional(table({ blacklist_file: v.optional(path), ...matchLog }), {}),
  whitelist: v.optional(table({ whitelist_file: v.optional(path), ...matchLog }), {}),
  ip_blacklist: v.optional(table({ blacklist_file: v.optional(path), ...matchLog }), {}),
  schedules,
  clients: named(
    table({
      match: list(network),
      devices: list(device),
      lists: v.optional(v.array(text, "expected a list in [brackets]")),
      schedules: named(text),
      servers: v.optional(v.array(text, "expected a list in [brackets]")),
      allow_only: flag(false),
      safe_search: flag(false),
      ...suppliable(
        "ids",
        list(parsed((id) => /^[a-z\d-]{1,63}$/.exec(id.toLowerCase())?.[0], "up to 63 letters, digits and hyphens")),
      ),
      roaming: flag(false),
    }),
  ),
  blocked_query_response: v.optional(
    parsed(parseBlockForm, "'hinfo', 'refused', 'nxdomain', 'null', 'a:IPV4' or 'a:IPV4,aaaa:IPV6'"),
    "hinfo",
  ),
  reject_ttl: v.optional(seconds, 600),
  refused_code_in_responses: flag(false),
};
