/** Which destinations the filter takes on an interface, and from which sources. */
import { networkInterfaces } from "node:os";
import { scopeOf } from "../../system/sockaddr.ts";
import {
  type Endpoint,
  isIPv4,
  isLoopback,
  type Network,
  parseAddress,
  parseNetwork,
  prefixMask,
} from "../../wire/address.ts";
import type { Card } from "./card.ts";
import { destinationKey, sourceKey, FilterAction } from "./tables.ts";

/** Unspecified, loopback, multicast, reserved and IPv4-mapped addresses, none of which comes from the wire. */
const NEVER_ON_THE_WIRE = ["0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "::/64", "ff00::/8"];
/** A longer prefix has no broadcast address (RFC 3021). */
const LONGEST_WITH_BROADCAST = 126;

/** By each key in hexadecimal. */
export type Entries = Map<string, FilterAction>;

const networksIn = (texts: (string | null)[]): Network[] => texts.flatMap((text) => parseNetwork(text ?? "") ?? []);

function broadcastOf({ address, bits }: Network): Network[] {
  if (!isIPv4(address) || bits > LONGEST_WITH_BROADCAST) return [];
  return [{ address: address.map((value, word) => value | ~prefixMask(bits, word)), bits: 128 }];
}

/** `listening` are the UDP sockets. One whose address the host has given up is left out, as the kernel would. */
export function addressesFor(card: Card, listening: Endpoint[]): { destinations: Entries; sources: Entries } {
  const own = Object.entries(networkInterfaces()).flatMap(([label, addresses = []]) =>
    addresses.map(({ address, cidr, scopeid }) => ({
      address,
      cidr,
      scopeid,
      isHere: label.split(":")[0] === card.name,
    })),
  );
  const reachable = networksIn(
    own
      .filter(({ address, scopeid, isHere }) => !isLoopback(address) && (isHere || !scopeid))
      .map(({ address }) => address),
  );
  // What a socket receives, by the address to which it is bound.
  const byBound = Map.groupBy(reachable, ({ address }) => String(address));
  for (const [wildcard, family] of Map.groupBy(reachable, ({ address }) => (isIPv4(address) ? "0.0.0.0" : "::")))
    byBound.set(String(parseAddress(wildcard)), family);
  const destinations: Entries = new Map();
  for (const { host, port } of listening) {
    if (![0, card.index].includes(scopeOf(host))) continue;
    for (const network of byBound.get(String(parseAddress(host))) ?? [])
      destinations.set(destinationKey(network, port).toHex(), FilterAction.Take);
  }

  const sources: Entries = new Map();
  const setAction = (networks: Network[], action: FilterAction): void => {
    for (const network of networks) sources.set(sourceKey(network).toHex(), action);
  };
  const subnets = networksIn(own.map(({ cidr }) => cidr));
  // A client of another interface is forged or has another way back. The kernel's `rp_filter` decides which.
  setAction(subnets, FilterAction.Pass);
  setAction(networksIn(own.filter(({ isHere }) => isHere).map(({ cidr }) => cidr)), FilterAction.Take);
  setAction(networksIn([...NEVER_ON_THE_WIRE, ...own.map(({ address }) => address)]), FilterAction.Pass);
  setAction(subnets.flatMap(broadcastOf), FilterAction.Pass);
  return { destinations, sources };
}
