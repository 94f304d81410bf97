/** Which program a file belongs to, by its content. */
import { existsSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";

export type Program = "AdGuard Home" | "Blocky" | "KittenDNS" | "Pi-hole" | "Unbound";

const READABLE = "The importer reads the files of AdGuard Home, Blocky, KittenDNS, Pi-hole 6 and Unbound";

const MAIN_FILES = ["pihole.toml", "AdGuardHome.yaml", "unbound.conf", "setupVars.conf"];

const PROGRAMS: [Program, RegExp][] = [
  ["Blocky", /^["']?upstreams?["']?\s*:/im],
  ["AdGuard Home", /^schema_version:|\bupstream_dns(_file)?:/m],
  ["Pi-hole", /^[ \t]*\[dns(\.\w+)*\]/m],
  [
    "Unbound",
    /^[ \t]*(forward-zone|access-control|local-zone|include-toplevel):|^include:[ \t]*\S|^[ \t]*(interface|verbosity|num-threads):[ \t]*\d/m,
  ],
  ["KittenDNS", /^[ \t]*\[settings(\.\w+)?\]/m],
];

const OTHERS: [string, RegExp][] = [
  ["Pi-hole 5's settings; upgrade to Pi-hole 6, which converts them", /^(PIHOLE_DNS_1|PIHOLE_INTERFACE)=/m],
  ["a ZIP archive; if it is from Pi-hole's Teleporter, unpack it and name its etc/pihole", /^PK\p{Cc}{2}/u],
  [
    "a dnscrypt-proxy.toml or resolver.toml, which needs no import: pass it to --config",
    /^[ \t]*(listen_addresses|server_names)\s*=/m,
  ],
  ["a Compose file; name the DNS server's own configuration", /^services:/m],
  ["a Kubernetes manifest; name the DNS server's own configuration", /^apiVersion:/m],
  ["Stubby's configuration", /^upstream_recursive_servers:/m],
  ["mosdns's configuration", /^[ \t]*- tag:/m],
  ["BIND's named.conf", /^[ \t]*(options\s*\{|zone\s+"[^"]+".*\{)/m],
  ["dnsdist's configuration", /^[ \t]*(newServer|setLocal|addLocal)\(/m],
  ["Knot Resolver's configuration", /^[ \t]*(net\.listen|policy\.add|modules\.load)\(/m],
  ["CoreDNS's Corefile", /^\S*\.(:\d+)?\s*\{\s*$/m],
  ["PowerDNS Recursor's configuration", /^(forward-zones(-recurse)?=|local-address=|recursor:)/m],
  ["dnsmasq's configuration", /^[ \t]*(server=|address=\/|dhcp-range=|no-resolv|domain-needed|bogus-priv)/m],
  ["SmartDNS's configuration", /^(server-(tls|https)|bind(-tcp)?) \S/m],
  ["systemd-resolved's configuration", /^\[Resolve\]/m],
  ["a resolv.conf; write its servers as [static] entries", /^nameserver\s/m],
  ["a zone file; name it as the file of a [[zone]]", /^\$(ORIGIN|TTL)\s|\sIN\s+SOA\s/m],
  ["a block list or a hosts file; name it in [lists] or hosts_files", /^(\|\|\S+\^|(0\.0\.0\.0|127\.0\.0\.1)\s+\S)/m],
];

/** The file to read for a path: an installation's folder, or Pi-hole's database, stands for its configuration. */
export function mainFileOf(path: string): string {
  if (basename(path) === "gravity.db") return mainFileOf(dirname(path));
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) return path;
  return MAIN_FILES.map((name) => join(path, name)).find(existsSync) ?? path;
}

export function programOf(file: string, written: string): Program {
  const text = written.replaceAll("\r", "");
  const program = PROGRAMS.find(([, sign]) => sign.test(text))?.[0];
  if (program !== undefined) return program;
  const other = OTHERS.find(([, sign]) => sign.test(text))?.[0];
  if (other !== undefined) throw new Error(`${file} looks like ${other}. ${READABLE}`);
  if (text.includes("\0")) throw new Error(`${file}: it is not UTF-8 text; save it as UTF-8`);
  // The content is not enough to tell, so go by the extension. Those two importers then say what is missing.
  if (/\.toml$/i.test(file)) return "KittenDNS";
  if (/\.ya?ml$/i.test(file)) return "Blocky";
  throw new Error(`${file} is of no kind that is known. ${READABLE}`);
}
