/** Blocky's custom names and conditional forwarding, as rules and zones, so that the result is one file. */
import { parseAddress, reverseName } from "../../wire/address.ts";
import { addressData } from "../../wire/rdata.ts";
import type { Upstreams } from "./blocky-upstreams.ts";
import { pathOf, seconds, sourceKind } from "./blocky-values.ts";
import { type Draft, underDomain, unlessEmpty } from "./draft.ts";
import type { Setting } from "./setting.ts";

export function importLocalNames(root: Setting, draft: Draft, upstreams: Upstreams): void {
  importMapping(root.get("customDNS"), draft);
  importZone(root.get("customDNS.zone"), draft);
  for (const entry of closestFirst(root.get("conditional.mapping"))) {
    const servers = upstreams.namesOf(entry);
    if (servers.length === 0) entry.changed("these names are refused, to keep them from the default servers");
    draft.append("rule", "Conditional forwarding", {
      condition: entry.name === "." ? String.raw`host matches '^[^.]+\.$'` : underDomain(domainOf(entry)),
      action: servers.length > 0 ? `forward ${servers.join(" ")}` : "refuse",
    });
  }
  for (const section of ["customDNS", "conditional"]) {
    root.get(`${section}.rewrite`).leaveOut("suffixes are not rewritten; a DNAME record in a [[zone]] comes closest");
  }
  const files = root
    .get("hostsFile.sources", "hostsFile.filePath")
    .items()
    .flatMap((source) => {
      if (sourceKind(source) === "file") return pathOf(source);
      source.leaveOut("save it as a file, and add that to hosts_files");
      return [];
    });
  if (files.length === 0) return;
  draft.set("Hosts files", {
    hosts_files: unlessEmpty(files),
    hosts_ttl: seconds(root.get("hostsFile.hostsTTL"), "1h"),
  });
}

function domainOf({ name }: Setting): string {
  return name.trim().toLowerCase().replace(/\.$/, "");
}

/** The first rule that matches wins, where in Blocky the closest entry does. */
function closestFirst(mapping: Setting): Setting[] {
  return mapping.entries().toSorted((a, b) => domainOf(b).length - domainOf(a).length);
}

function importMapping(custom: Setting, draft: Draft): void {
  const ttl = seconds(custom.get("customTTL"), "1h");
  const filter = custom.get("filterUnmappedTypes");
  const pointers = new Map<string, string>();
  for (const entry of closestFirst(custom.get("mapping"))) {
    const addresses = entry.commaList();
    const origins = addresses.map((address) => reverseOrigin(address, entry));
    for (const origin of origins) pointers.set(origin, `${pointers.get(origin) ?? ""}@ PTR ${domainOf(entry)}.\n`);
    const types = [...new Set(addresses.map((address) => (address.includes(":") ? "'AAAA'" : "'A'")))];
    const names = underDomain(domainOf(entry));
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

function reverseOrigin(text: string, entry: Setting): string {
  const address = parseAddress(text);
  if (address === undefined) throw entry.error(`'${text}' is not an IP address`);
  return reverseName(addressData(address).data);
}

function importZone(zone: Setting, draft: Draft): void {
  const [before, ...parts] = zone.text().split(/^[ \t]*\$ORIGIN[ \t]+(\S+).*\n?/im);
  const isPreamble = before.split("\n").every((line) => /^\s*(\$TTL\s.*|;.*)?$/i.test(line));
  if (parts.length === 0 || !isPreamble)
    return zone.leaveOut("start it with $ORIGIN, so that it can become a [[zone]]");
  let ttl = before.match(/\$TTL\s.*\n/gi)?.at(-1) ?? "";
  for (let at = 0; at < parts.length; at += 2) {
    const [origin, records] = [parts[at], parts[at + 1]];
    draft.append("zone", "Custom records", { origin, records: `${ttl}${records.trimEnd()}\n` });
    ttl = records.match(/^\$TTL\s.*\n/gim)?.at(-1) ?? ttl;
    zone.changed(
      `names missing from ${origin} now get NXDOMAIN, instead of going upstream or taking a parent's records`,
    );
  }
}
