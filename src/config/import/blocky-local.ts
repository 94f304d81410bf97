/** Blocky's custom names and conditional forwarding, as rules and zones, so that the result is one file. */
import { parseAddress } from "../../wire/address.ts";
import { pointerName } from "../../wire/rdata.ts";
import type { BlockyUpstreams } from "./blocky-upstreams.ts";
import { plainDomain } from "./common.ts";
import { hostIs, SINGLE_LABEL, underDomain } from "./conditions.ts";
import type { TomlDraft } from "./draft.ts";
import type { Setting } from "./setting.ts";
import { pathOf, seconds, sourceKind } from "./values.ts";

const NO_RECORD = /^\s*(\$TTL\s.*|;.*)?$/i;
const ALIAS = /^(\S+)[ \t]+(?:IN[ \t]+)?(?:(\d+)[ \t]+)?(?:IN[ \t]+)?CNAME[ \t]+([\w.-]+)[ \t]*(?:;.*)?$/gim;

export function importLocalNames(root: Setting, draft: TomlDraft, upstreams: BlockyUpstreams): void {
  importMapping(root.get("customDNS"), draft);
  importZone(root.get("customDNS.zone"), draft);
  for (const entry of closestFirst(root.get("conditional.mapping"))) {
    const servers = upstreams.namesOf(entry);
    if (servers.length === 0) entry.changed("these names are refused, to keep them from the default servers");
    draft.append("rule", "Conditional forwarding", {
      condition: entry.name === "." ? SINGLE_LABEL : underDomain(domainOf(entry)),
      action: servers.length > 0 ? `forward ${servers.join(" ")}` : "refuse",
    });
  }
  root
    .get("conditional.rewrite")
    .leaveOut("forwarded names are not rewritten; a DNAME record in a [[zone]] comes closest");
  const files = root
    .get("hostsFile.sources", "hostsFile.filePath")
    .items()
    .flatMap((source) => {
      if (sourceKind(source) === "file") return pathOf(source);
      source.leaveOut("save it as a file, and add that to hosts_files");
      return [];
    });
  if (files.length === 0) return;
  draft.set("Hosts files", { hosts_files: files, hosts_ttl: seconds(root.get("hostsFile.hostsTTL"), "1h") });
}

function domainOf({ name }: Setting): string {
  return plainDomain(name);
}

/** The first rule that matches wins, where in Blocky the closest entry does. */
function closestFirst(mapping: Setting): Setting[] {
  return mapping.entries().toSorted((a, b) => domainOf(b).length - domainOf(a).length);
}

function importMapping(custom: Setting, draft: TomlDraft): void {
  const ttl = seconds(custom.get("customTTL"), "1h");
  const filter = custom.get("filterUnmappedTypes");
  const pointers = new Map<string, string>();
  const entries = closestFirst(custom.get("mapping"));
  for (const entry of entries) {
    const origins = entry.commaList().map((address) => reverseOrigin(address, entry));
    for (const origin of origins) pointers.set(origin, `${pointers.get(origin) ?? ""}@ PTR ${domainOf(entry)}.\n`);
  }
  const own = entries.map((entry) => ({ entry, domain: domainOf(entry), names: underDomain(domainOf(entry)) }));
  const all = [...rewrittenTo(entries, custom.get("rewrite")), ...own].toSorted(
    (a, b) => b.domain.length - a.domain.length,
  );
  if (custom.get("rewrite").given && custom.get("zone").given)
    custom.get("rewrite").changed("leads to mapping alone, not to zone");
  for (const { entry, names } of all) {
    const addresses = entry.commaList();
    const types = [...new Set(addresses.map((address) => (address.includes(":") ? "'AAAA'" : "'A'")))];
    const condition = filter.flag(true) ? names : `(${names}) and type in [${types.join(", ")}]`;
    draft.append("rule", "A custom name, with its subdomains", {
      condition,
      action: `rewrite ${addresses.join(" ")}`,
      ttl,
    });
  }
  for (const [origin, records] of pointers)
    draft.append("zone", "The reverse of a custom name", { origin, ttl, records });
  if (pointers.size > 0 && custom.get("zone").given)
    custom.get("mapping").changed("hides zone records below its names");
}

interface CustomName {
  entry: Setting;
  domain: string;
  /** A rule's condition. */
  names: string;
}

/** Blocky replaces a suffix before it looks in the mapping. So each entry is repeated under the suffixes that lead to it. */
function rewrittenTo(entries: Setting[], rewrite: Setting): CustomName[] {
  return rewrite.entries().flatMap((rule) => {
    const [from, to] = [domainOf(rule), plainDomain(rule.text())];
    return entries.flatMap((entry) => {
      const name = domainOf(entry);
      // The suffix itself is not rewritten, only the names below it.
      if (`.${to}`.endsWith(`.${name}`)) return { entry, domain: from, names: hostIs(`*.${from}`) };
      if (!name.endsWith(`.${to}`)) return [];
      const domain = name.slice(0, -to.length) + from;
      return { entry, domain, names: underDomain(domain) };
    });
  });
}

function reverseOrigin(text: string, entry: Setting): string {
  const address = parseAddress(text);
  if (address === undefined) throw entry.error(`'${text}' is not an IP address`);
  return pointerName(address);
}

function importZone(zone: Setting, draft: TomlDraft): void {
  const [before, ...parts] = zone.text().split(/^[ \t]*\$ORIGIN[ \t]+(\S+).*\n?/im);
  const isPreamble = before.split("\n").every((line) => NO_RECORD.test(line));
  if (parts.length === 0 || !isPreamble)
    return zone.leaveOut("start it with $ORIGIN, so that it can become a [[zone]]");
  let ttl = before.match(/\$TTL\s.*\n/gi)?.at(-1) ?? "";
  for (let at = 0; at < parts.length; at += 2) {
    const origin = parts[at];
    const records = withoutApexAlias(origin, parts[at + 1], ttl, draft);
    const inherited = ttl;
    ttl = records.match(/^\$TTL\s.*\n/gim)?.at(-1) ?? ttl;
    if (records.split("\n").every((line) => NO_RECORD.test(line))) continue;
    draft.append("zone", "Custom records", { origin, records: `${inherited}${records.trimEnd()}\n` });
    zone.changed(
      `names missing from ${origin} now get NXDOMAIN, instead of going upstream or taking a parent's records`,
    );
  }
}

/** No zone can have a CNAME at its apex (RFC 1034 §3.6.2), so that one becomes a rule. */
function withoutApexAlias(origin: string, records: string, ttlLine: string, draft: TomlDraft): string {
  const apex = plainDomain(origin);
  return records.replace(ALIAS, (line, owner: string, ttl: string | undefined, target: string, at: number) => {
    if (owner !== "@" && owner.toLowerCase() !== `${apex}.`) return line;
    const stated = ttl ?? [...(ttlLine + records.slice(0, at)).matchAll(/^\$TTL\s+(\d+)\s/gim)].at(-1)?.[1];
    draft.append("rule", "An alias at the top of a custom zone", {
      condition: `host == '${apex}'`,
      action: `rewrite ${target.endsWith(".") ? target : `${target}.${apex}.`}`,
      ttl: stated === undefined ? undefined : Number(stated),
    });
    return "";
  });
}
