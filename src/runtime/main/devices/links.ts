/** The links on which this host has neighbours. */
import { networkInterfaces } from "node:os";
import { libc } from "../../../system/libc.ts";
import { encodeSockaddr, Family, SocketType } from "../../../system/sockaddr.ts";
import {
  type Address,
  addressToBytes,
  formatAddress,
  isIPv4,
  type Network,
  parseNetwork,
} from "../../../wire/address.ts";

/** What loopback and tunnels have. */
const NO_MAC = "00:00:00:00:00:00";
/** RFC 863. */
const DISCARD_PORT = 9;

export interface Links {
  interfaces: string[];
  networks: Network[];
  /** This host's addresses on them. */
  own: string[];
}

export const NO_LINKS: Links = { interfaces: [], networks: [], own: [] };

export function readLinks(): Links {
  const addresses = Object.entries(networkInterfaces())
    .flatMap(([name, entries = []]) => entries.map((entry) => ({ name, ...entry })))
    .filter(({ mac }) => mac !== NO_MAC);
  return {
    interfaces: [...new Set(addresses.filter(({ address }) => isLinkLocal(address)).map(({ name }) => name))],
    networks: addresses.flatMap(({ cidr }) => parseNetwork(cidr ?? "") ?? []),
    own: addresses.map(({ address }) => address),
  };
}

const isLinkLocal = (address: string): boolean => address.startsWith("fe80:");

/**
 * Makes the kernel ask for a neighbour's MAC address. Without privileges, only having something to send does that, so
 * the neighbour gets an empty datagram. If this fails, the reply to its query has the same effect.
 */
export function solicit(neighbour: Address, { interfaces }: Links): void {
  const address = formatAddress(neighbour);
  const fd = libc.socket(isIPv4(neighbour) ? Family.IPv4 : Family.IPv6, SocketType.Udp, 0);
  if (fd < 0) return;
  for (const host of isLinkLocal(address) ? interfaces.map((name) => `${address}%${name}`) : [address]) {
    const target = encodeSockaddr(host, addressToBytes(neighbour), DISCARD_PORT);
    libc.sendto(fd, null, 0, 0, target, target.byteLength);
  }
  libc.close(fd);
}
