import { type Network, parseNetwork } from "../../wire/address.ts";
import { NetworkSet } from "../../clients/networks.ts";

export function networks(...texts: string[]): Network[] {
  return texts.flatMap((text) => parseNetwork(text) ?? []);
}

/** Addresses that lead to the client's own host or network. The IPv4 ones cover their mapped forms. */
export const PRIVATE_ADDRESSES = new NetworkSet(
  networks(
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "::/96",
    "fc00::/7",
    "fe80::/10",
    "fec0::/10",
  ),
);
