import { isIP } from "node:net";
import type { Proxy, TlsPeer } from "../server.ts";
import type { HostLookup } from "../transport.ts";

/** The IP address to dial, or the name for a proxy to look up. Each `addressIndex` gives a host's next address. */
export async function addressToDial(
  peer: TlsPeer & { proxy?: Proxy },
  lookup: HostLookup,
  addressIndex: number,
  timeoutMs: number,
): Promise<string> {
  const known = peer.address ?? peer.endpoint.host;
  if (isIP(known) || peer.proxy !== undefined) return known;
  const addresses = await lookup(known, timeoutMs);
  return addresses[addressIndex % addresses.length];
}
