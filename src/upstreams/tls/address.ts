import { isIP } from "node:net";
import type { TlsPeer } from "../server.ts";
import type { HostLookup } from "../transport.ts";

/** The IP address to dial. Each `turn` gives the next one of a host that has several. */
export async function addressOf(peer: TlsPeer, lookup: HostLookup, turn: number, timeoutMs: number): Promise<string> {
  const known = peer.address ?? peer.endpoint.host;
  if (isIP(known)) return known;
  const addresses = await lookup(known, timeoutMs);
  return addresses[turn % addresses.length];
}
