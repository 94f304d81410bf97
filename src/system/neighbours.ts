/** The kernel's table of neighbours (ARP and NDP). */
import { attributesIn, dump } from "./netlink.ts";
import { Family } from "./sockaddr.ts";

const RTM_GETNEIGH = 30;
const MAC_BYTES = 6;

/** `struct ndmsg`. */
const enum Row {
  Family = 0,
  State = 8,
  Bytes = 12,
}

const NDA_DST = 1;
const NDA_LLADDR = 2;
const IP_FAMILIES = [Family.IPv4, Family.IPv6];
/** Multicast addresses, and links that have no hardware addresses. */
const NUD_NOARP = 0x40;

export interface Neighbour {
  /** 4 or 16 bytes. */
  address: Uint8Array;
  mac: string;
}

export function readNeighbours(): Neighbour[] {
  return dump(RTM_GETNEIGH, Row.Bytes).flatMap((row) => {
    if (!IP_FAMILIES.includes(row[Row.Family]) || row.readUInt16LE(Row.State) & NUD_NOARP) return [];
    const attributes = attributesIn(row.subarray(Row.Bytes));
    const [address, mac] = [attributes.get(NDA_DST), attributes.get(NDA_LLADDR)];
    if (address === undefined || mac?.length !== MAC_BYTES) return [];
    return { address: Uint8Array.from(address), mac: mac.toHex().replace(/..(?!$)/g, "$&:") };
  });
}
