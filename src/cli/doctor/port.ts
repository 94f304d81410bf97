/** Who has port 53. */
import { fixFor, overlap, ownersOf, type Socket, socketsOn } from "../../listeners/port-owner.ts";
import type { Host } from "../../system/host.ts";
import { type Endpoint, formatEndpoint } from "../../wire/address.ts";
import { DNS_PORT } from "../../wire/ports.ts";
import { type Finding, ok, unreadable } from "./finding.ts";

/** If the configuration did not load there are no `listeners`, and every address is checked. */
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
  const conflict = sockets.find(
    ({ address, link }) => owners.get(link)?.name !== "resolver" && wanted.some((each) => overlap(each.host, address)),
  );
  if (conflict === undefined) return { check, ...ok(detail) };
  const owner = owners.get(conflict.link);
  if (owner === undefined) return { check, status: "warning", detail, fix: "run this as root to see who has it" };
  return { check, status: "problem", detail, fix: fixFor(owner, "listen_addresses") };
}
