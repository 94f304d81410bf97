/** Who has port 53. */
import { addressFromBytes, type Endpoint, formatAddress, formatEndpoint, sameHost } from "../../wire/address.ts";
import { DNS_PORT } from "../../wire/ports.ts";
import { type Finding, ok, unreadable } from "./finding.ts";
import type { Host } from "./host.ts";

/** The socket tables, each with the state in which a socket waits for queries. */
const TABLES = { udp: "07", udp6: "07", tcp: "0A", tcp6: "0A" };
const enum Column {
  Local = 1,
  State = 3,
  Inode = 9,
}

interface Socket {
  address: string;
  /** What a descriptor for it links to. */
  link: string;
}

interface Owner {
  name: string;
  pid: string;
}

/** Without `listeners`, for want of a configuration, any address may be wanted. */
export function checkPort(host: Host, listeners: Endpoint[] = [{ host: "::", port: DNS_PORT }]): Finding {
  const check = `port ${DNS_PORT}`;
  if (host.text("proc/net/udp") === undefined) return { check, ...unreadable("proc/net/udp") };
  const sockets = socketsOn(host, DNS_PORT);
  if (sockets.length === 0) return { check, ...ok("free") };

  const owners = ownersOf(host, sockets);
  const describe = ({ address, link }: Socket): string => {
    const owner = owners.get(link);
    const who = owner === undefined ? "a process that this user cannot see" : `${owner.name} (process ${owner.pid})`;
    return `${formatEndpoint({ host: address, port: DNS_PORT })} by ${who}`;
  };
  const detail = `taken: ${[...new Set(sockets.map(describe))].join(", ")}`;
  const wanted = listeners.filter(({ port }) => port === DNS_PORT);
  const rival = sockets.find(
    ({ address, link }) => owners.get(link)?.name !== "resolver" && wanted.some((each) => overlap(each.host, address)),
  );
  if (rival === undefined) return { check, ...ok(detail) };
  const owner = owners.get(rival.link);
  if (owner === undefined) return { check, status: "warning", detail, fix: "run this as root to see who has it" };
  return { check, status: "problem", detail, fix: fixFor(owner) };
}

function fixFor({ name, pid }: Owner): string {
  // The kernel cuts a name at 15 characters.
  if (name === "systemd-resolve")
    return "set DNSStubListener=no in /etc/systemd/resolved.conf, then: systemctl restart systemd-resolved";
  if (name === "systemd") return "with socket activation, set listen_addresses = []; see: systemctl list-sockets";
  return `stop ${name} (\`systemctl status ${pid}\` names its unit), or change listen_addresses`;
}

function overlap(a: string, b: string): boolean {
  const covers = (wide: string, other: string): boolean =>
    sameHost(wide, "::") || (wide === "0.0.0.0" && !other.includes(":"));
  return sameHost(a, b) || covers(a, b) || covers(b, a);
}

function socketsOn(host: Host, port: number): Socket[] {
  return Object.entries(TABLES).flatMap(([table, waiting]) =>
    (host.table(`proc/net/${table}`) ?? []).flatMap((row) => {
      if (row[Column.State] !== waiting) return [];
      const [addressHex, portHex] = row[Column.Local].split(":");
      if (parseInt(portHex, 16) !== port) return [];
      // The address is printed as little-endian words.
      const address = formatAddress(addressFromBytes(Buffer.from(addressHex, "hex").swap32()));
      return { address, link: `socket:[${row[Column.Inode]}]` };
    }),
  );
}

/** Of the processes that share a socket, the last is kept: a service rather than systemd. */
function ownersOf(host: Host, sockets: Socket[]): Map<string, Owner> {
  const links = new Set(sockets.map(({ link }) => link));
  const pids = host.list("proc").filter((name) => /^\d+$/.test(name));
  const owners = new Map<string, Owner>();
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
