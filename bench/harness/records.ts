/** The same local records, in each form that the resolver and Unbound can be given them. */
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "./processes.ts";
import { resolver, type Server, unbound } from "./servers.ts";

export const ORIGIN = "bench.example.com";

export interface Host {
  label: string;
  address: string;
}

/** Files of records, and what a configuration must say to serve them. */
export interface Source {
  settings: string;
  /** Adds a host under `ORIGIN`, for the next reload. */
  add: (host: Host) => void;
}

/** The name that shows a server to be up. */
const PROBE: Host = { label: "probe", address: "192.0.2.1" };
const APEX = ["$TTL 3600", "@ SOA probe hostmaster 1 3600 600 86400 60", "@ NS probe"];

/** The names that the load asks for, each with an address of its own. */
export function hostAt(index: number): Host {
  const address = `10.${(index >> 16) & 0xff}.${(index >> 8) & 0xff}.${index & 0xff}`;
  return { label: `h${String(index).padStart(7, "0")}`, address };
}

function writeHosts(file: string, head: string[], count: number, line: (host: Host) => string): Source["add"] {
  const hosts = Array.from({ length: count }, (_, index) => line(hostAt(index)));
  writeFileSync(file, `${[...head, line(PROBE), ...hosts].join("\n")}\n`);
  return (host) => appendFileSync(file, `${line(host)}\n`);
}

/** Each line makes two records, an A and a PTR. */
export function hostsFile(count: number): Source {
  const file = join(scratchFolder(), "hosts");
  const add = writeHosts(file, [], count, ({ label, address }) => `${address} ${label}.${ORIGIN}`);
  return { settings: `hosts_files = ['${file}']`, add };
}

export function localData(count: number): Source {
  const file = join(scratchFolder(), "local-data.conf");
  const line = ({ label, address }: Host): string => `local-data: "${label}.${ORIGIN}. 3600 IN A ${address}"`;
  return { settings: `include: "${file}"`, add: writeHosts(file, [`local-zone: "${ORIGIN}." static`], count, line) };
}

/** The records that a master file has besides its hosts. */
export const ZONE_OVERHEAD = 3;

type ZoneSyntax = (origin: string, file: string) => string;

export const ZONE: ZoneSyntax = (origin, file) => `[[zone]]\norigin = '${origin}'\nfile = '${file}'`;
export const AUTH_ZONE: ZoneSyntax = (origin, file) => `auth-zone:\nname: "${origin}"\nzonefile: "${file}"`;

/** `zones` master files with `count` hosts in each. The first is for `ORIGIN`. */
export function masterFiles(syntax: ZoneSyntax, count: number, zones: number = 1): Source {
  const folder = scratchFolder();
  const sources = Array.from({ length: zones }, (_, index): Source => {
    const origin = index === 0 ? ORIGIN : `zone${index}.example.com`;
    const file = join(folder, `${origin}.zone`);
    const add = writeHosts(file, APEX, count, ({ label, address }) => `${label} A ${address}`);
    return { settings: syntax(origin, file), add };
  });
  return { settings: sources.map(({ settings }) => settings).join("\n"), add: sources[0].add };
}

/** The records in a zone and in a hosts file, and then in Unbound's two forms. */
export function authorities(count: number): { subjects: Server[]; peers: Server[] } {
  return {
    subjects: [resolver("zone", masterFiles(ZONE, count).settings), resolver("hosts file", hostsFile(count).settings)],
    peers: [
      unbound("Unbound, local-data", localData(count).settings),
      unbound("Unbound, auth-zone", masterFiles(AUTH_ZONE, count).settings),
    ],
  };
}
