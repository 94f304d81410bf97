import { type Address, formatAddress, isIPv4, networkOf } from "../wire/address.ts";

/** An IPv6 host can take any address in its subnet. */
const IPV6_CLIENT_BITS = 64;

/** Whose share of a limit a connection from this address counts towards. */
export function holderOf(client: Address): string {
  return formatAddress(isIPv4(client) ? client : networkOf(client, IPV6_CLIENT_BITS).address);
}
