/** Entries that hold for a client subnet (RFC 7871 §7.3). A miss is always keyed by just the subnet that it sends. */
import type { Config } from "../config/schema.ts";
import type { QueryKey } from "../query/key.ts";
import { IPV4_MAPPED_BITS, isIPv4, type Network, networkOf } from "../wire/address.ts";
import { familyBits } from "../wire/subnet.ts";
import type { CacheStore } from "./store.ts";

export type SubnetSettings = Pick<Config, "edns_client_subnet" | "ecs_ipv4_prefix" | "ecs_ipv6_prefix">;

/** The longest prefix of this family that goes upstream for a client. */
export function longestPrefix({ address }: Network, settings: SubnetSettings): number {
  return isIPv4(address) ? IPV4_MAPPED_BITS + settings.ecs_ipv4_prefix : settings.ecs_ipv6_prefix;
}

/** Points the key at the narrowest entry for the subnet that expires after `time` (§7.3.2). False if there is none. */
export function findScope(store: CacheStore, key: QueryKey, subnet: Network, time: number): boolean {
  key.setSubnet(subnet, true);
  for (let bits = subnet.bits; store.expiryOf(key) <= time; bits--) {
    if (bits < familyBits(subnet)) return false;
    key.setSubnet({ address: subnet.address, bits }, false);
  }
  return true;
}

/** Deletes every entry that could answer for the subnet. */
export function deleteScopes(store: CacheStore, key: QueryKey, subnet: Network): void {
  const scoped = key.copy();
  scoped.setSubnet(subnet, true);
  store.delete(scoped);
  for (let bits = subnet.bits; bits >= familyBits(subnet); bits--) {
    scoped.setSubnet({ address: subnet.address, bits }, false);
    store.delete(scoped);
  }
}

/**
 * What to send to refresh an entry: a whole subnet, however wide the last scope was (§7.1.1). An entry for all networks
 * has no address to make one from, and the answer to a /0 would hold for no other client (§7.3.1).
 */
export function refreshSubnet(scope: Network, isExact: boolean, settings: SubnetSettings): Network | undefined {
  if (isExact) return scope;
  const fixed = settings.edns_client_subnet.find(
    (ours) =>
      ours.bits >= scope.bits &&
      familyBits(ours) === familyBits(scope) &&
      Bun.deepEquals(networkOf(ours.address, scope.bits).address, scope.address),
  );
  if (fixed !== undefined || scope.bits === familyBits(scope)) return fixed;
  return { address: scope.address, bits: Math.max(scope.bits, longestPrefix(scope, settings)) };
}
