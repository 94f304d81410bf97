/** Which process has a port, as /proc tells it. */
import { Host } from "../system/host.ts";
import { addressFromBytes, type Endpoint, formatAddress, sameHost } from "../wire/address.ts";
import type { SocketKind } from "./bind.ts";

/** The socket tables, each with the state in which a socket waits for queries. */
const TABLES = { udp: "07", udp6: "07", tcp: "0A", tcp6: "0A" };
const enum Column {
  Local = 1,
  State = 3,
  Inode = 9,
}

export interface Socket {
  table: string;
  address: string;
  /** What a descriptor for it links to. */
  link: string;
}

export interface PortOwner {
  name: string;
  pid: string;
}

/** The addresses of systemd-resolved's stub, which identify it even if its process cannot be seen. */
const STUB_ADDRESSES = ["127.0.0.53", "127.0.0.54"];
const STUB_FIX = "set DNSStubListener=no in /etc/systemd/resolved.conf, then: systemctl restart systemd-resolved";

/** Why a port could not be bound, and what to do. `key` is the setting that chose it. */
export function explainTakenPort(kind: SocketKind, wanted: Endpoint, key: string, host: Host = new Host("/")): string {
  const sockets = socketsOn(host, wanted.port).filter(
    ({ table, address }) => table.startsWith(kind) && overlap(wanted.host, address),
  );
  const owner = ownersOf(host, sockets).values().next().value;
  if (owner !== undefined) return `the port is in use by ${owner.name} (process ${owner.pid}); ${fixFor(owner, key)}`;
  if (sockets.some(({ address }) => STUB_ADDRESSES.includes(address)))
    return `the port is in use, it seems by systemd-resolved; ${STUB_FIX}`;
  return `another program has that port in use (\`ss -tulnp\` as root names it); stop it, or change ${key}`;
}

export function fixFor({ name, pid }: PortOwner, key: string): string {
  // The kernel cuts a name at 15 characters.
  if (name === "systemd-resolve") return STUB_FIX;
  if (name === "systemd") return "with socket activation, set listen_addresses = []; see: systemctl list-sockets";
  return `stop ${name} (\`systemctl status ${pid}\` names its unit), or change ${key}`;
}

export function overlap(a: string, b: string): boolean {
  const covers = (wide: string, other: string): boolean =>
    sameHost(wide, "::") || (wide === "0.0.0.0" && !other.includes(":"));
  return sameHost(a, b) || covers(a, b) || covers(b, a);
}

export function socketsOn(host: Host, port: number): Socket[] {
  return Object.entries(TABLES).flatMap(([table, waiting]) =>
    (host.table(`proc/net/${table}`) ?? []).flatMap((row) => {
      if (row[Column.State] !== waiting) return [];
      const [addressHex, portHex] = row[Column.Local].split(":");
      if (parseInt(portHex, 16) !== port) return [];
      // The address is printed as little-endian words.
      const address = formatAddress(addressFromBytes(Buffer.from(addressHex, "hex").swap32()));
      return { table, address, link: `socket:[${row[Column.Inode]}]` };
    }),
  );
}

/** Of the processes that share a socket, the last is kept: a service rather than systemd. */
export function ownersOf(host: Host, sockets: Socket[]): Map<string, PortOwner> {
  const links = new Set(sockets.map(({ link }) => link));
  const pids = host.list("proc").filter((name) => /^\d+$/.test(name));
  const owners = new Map<string, PortOwner>();
  for (const pid of pids.toSorted((a, b) => Number(a) - Number(b))) {
    for (const fd of host.list(`proc/${pid}/fd`)) {
      const link = host.link(`proc/${pid}/fd/${fd}`);
      if (link !== undefined && links.has(link)) owners.set(link, { name: nameOf(host, pid), pid });
    }
  }
  return owners;
}

/** Installed as a package, the resolver runs under Bun's name. */
function nameOf(host: Host, pid: string): string {
  if (host.text(`proc/${pid}/cmdline`)?.includes("/resolver/src/main.ts")) return "resolver";
  return host.text(`proc/${pid}/comm`) ?? "a process";
}
