/** Lists, schedules, client groups and the blocked reply. */
import * as v from "valibot";
import { type Address, isIPv4, parseAddress } from "../wire/address.ts";
import { device } from "./devices.ts";
import { matchLog } from "./logs.ts";
import { schedules } from "./schedules.ts";
import { suppliable } from "./supplied.ts";
import { about, array, choice, flag, list, named, network, parsed, path, seconds, table, text } from "./values.ts";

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

const blockForm = parsed(parseBlockForm, "'hinfo', 'refused', 'nxdomain', 'null', 'a:IPV4' or 'a:IPV4,aaaa:IPV6'");
const clientId = parsed((id) => /^[a-z\d-]{1,63}$/.exec(id.toLowerCase())?.[0], "up to 63 letters, digits and hyphens");

const ruleList = table({
  files: about(list(path))`Files of rules`,
  rules: about(list(text))`Rules written here, one in each string`,
  action: about(v.optional(choice("block", "allow"), "block"))`
    What the list does to the names and addresses that it matches`,
  exact: about(flag(false))`A bare name stands for itself alone, without its subdomains`,
  url: about(v.optional(downloadUrl))`
    Where the list is downloaded from: into the one entry of "files" or, with none, into "state_dir"`,
  refresh: about(v.optional(period))`
    How often the running server fetches "url", from "1m" to "365d". If unset, only "resolver lists update" does`,
  required: about(flag(false))`
    Fail a start or a reload while the list is missing or holds no rules, even with "refresh"`,
  ...matchLog,
});

const group = table({
  match: about(list(network))`
    The group's addresses and networks. Each group but "default" needs this, "devices" or "ids"`,
  devices: about(list(device))`MAC addresses and lease names that select the group, whatever the address`,
  lists: about(v.optional(array(text)))`The names of the lists that apply: every list if unset, and none if "[]"`,
  schedules: about(named(text))`A table from list name to schedule name. Such a list applies only during its schedule`,
  servers: about(v.optional(array(text)))`
    Servers to ask instead of the default ones: names, addresses and keywords, as in forwarding rules. Their answers are
    cached apart`,
  allow_only: about(flag(false))`
    Block every name that no allow rule matches. Without "lists", only the allow lists then apply`,
  safe_search: about(flag(false))`Have search engines filter their results`,
  ...suppliable("ids", list(clientId))`
    Client IDs that select the group, whatever the address. In a file or a variable, separate them by commas, spaces or
    lines`,
  roaming: about(flag(false))`Serve those IDs from outside "allowed_clients" too`,
});

const file = about(v.optional(path))`The file of rules. Groups refer to this list by the table's name`;

export const blockingSettings = {
  blocked_query_response: about(v.optional(blockForm, "hinfo"))`
    The reply to a blocked query: "hinfo", "refused", "nxdomain", "null", "a:IPV4" or "a:IPV4,aaaa:IPV6"`,
  reject_ttl: about(v.optional(seconds, 600))`The TTL of that reply, in seconds`,
  lists: about(named(ruleList))`A list of names and addresses to block or to allow`,
  blocked_names: about(v.optional(table({ blocked_names_file: file, ...matchLog }), {}))`
    dnscrypt-proxy's list of names to block`,
  allowed_names: about(v.optional(table({ allowed_names_file: file, ...matchLog }), {}))`
    dnscrypt-proxy's list of names to allow`,
  blocked_ips: about(v.optional(table({ blocked_ips_file: file, ...matchLog }), {}))`
    dnscrypt-proxy's list of addresses to block in answers`,
  allowed_ips: about(v.optional(table({ allowed_ips_file: file, ...matchLog }), {}))`
    dnscrypt-proxy's list of addresses to allow in answers`,
  blacklist: about(v.optional(table({ blacklist_file: file, ...matchLog }), {}))`The old form of "[blocked_names]"`,
  whitelist: about(v.optional(table({ whitelist_file: file, ...matchLog }), {}))`The old form of "[allowed_names]"`,
  ip_blacklist: about(v.optional(table({ blacklist_file: file, ...matchLog }), {}))`The old form of "[blocked_ips]"`,
  schedules: about(schedules)`Times of the week during which a list or a rule applies`,
  clients: about(named(group))`
    A group of clients with its own lists and servers. The group "default" takes the clients that are in no other`,
};
