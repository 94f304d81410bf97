/** The layouts of the maps through which the resolver steers its filter. */
import { IPV4_MAPPED_BITS, isIPv4, type Network } from "../../wire/address.ts";
import { addressData } from "../../wire/rdata.ts";
import { V4, V6 } from "./headers.ts";

/** One for each receive queue, in memory that the filter shares with the queue's worker. */
export const enum QueueState {
  /** When the first frame came that the worker has not looked at. The filter sets it, and the worker clears it. */
  WaitingSince = 0,
  /** Whether a worker has the queue. */
  IsRead = 8,
  Mtu = 12,
  Mac = 16,
  Bytes = 24,
}

/** A source network or a destination. It has the version of IP, so that no IPv6 address can pass for an IPv4 one. */
export const enum MapKey {
  /** How much of the rest counts, as a `struct bpf_lpm_trie_key` begins. */
  Bits = 0,
  EtherType = 4,
  /** Zero for a source. */
  Port = 6,
  Address = 8,
  Bytes = 24,
}

export const WHOLE_KEY_BITS = 8 * (MapKey.Bytes - MapKey.EtherType);
const BITS_BEFORE_ADDRESS = 8 * (MapKey.Address - MapKey.EtherType);

export const enum FilterAction {
  Take,
  Pass,
}

export function sourceKey({ address, bits }: Network): Buffer {
  const { etherType } = isIPv4(address) ? V4 : V6;
  const key = Buffer.alloc(MapKey.Bytes);
  key.writeUInt32LE(BITS_BEFORE_ADDRESS + bits - (isIPv4(address) ? IPV4_MAPPED_BITS : 0), MapKey.Bits);
  key.writeUInt16BE(etherType, MapKey.EtherType);
  key.set(addressData(address).data, MapKey.Address);
  return key;
}

export function destinationKey(host: Network, port: number): Buffer {
  const key = sourceKey(host);
  key.writeUInt32LE(WHOLE_KEY_BITS, MapKey.Bits);
  key.writeUInt16BE(port, MapKey.Port);
  return key;
}
