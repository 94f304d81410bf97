/** What the kernel tells of a network interface. It takes no privilege. */
import { ptr } from "bun:ffi";
import { checked, libc } from "../../system/libc.ts";
import { attributesIn, dump } from "../../system/netlink.ts";
import { Family, SocketType } from "../../system/sockaddr.ts";

const RTM_GETLINK = 18;
const ARPHRD_ETHER = 1;

/** `struct ifinfomsg`. */
const enum Link {
  Type = 2,
  Index = 4,
  Bytes = 16,
}

const enum Attribute {
  Mac = 1,
  Name = 3,
  Mtu = 4,
  Parent = 5,
  Details = 18,
  Xdp = 43,
}
const DETAILS_KIND = 1;
const XDP_ATTACHED = 2;

export interface Card {
  name: string;
  index: number;
  /** Missing unless it carries Ethernet. */
  mac: Uint8Array | undefined;
  mtu: number;
  hasXdpProgram: boolean;
  /** For a VLAN interface, the index of the one that carries it. */
  vlanOn: number | undefined;
}

export function readCards(): Card[] {
  return dump(RTM_GETLINK, Link.Bytes).map((link) => {
    const attributes = attributesIn(link.subarray(Link.Bytes));
    const within = (outer: Attribute, inner: number): Buffer | undefined =>
      attributesIn(attributes.get(outer) ?? Buffer.alloc(0)).get(inner);
    const isVlan = within(Attribute.Details, DETAILS_KIND)?.toString() === "vlan\0";
    return {
      name: String(attributes.get(Attribute.Name)).split("\0")[0],
      index: link.readUInt32LE(Link.Index),
      mac: link.readUInt16LE(Link.Type) === ARPHRD_ETHER ? attributes.get(Attribute.Mac) : undefined,
      mtu: attributes.get(Attribute.Mtu)?.readUInt32LE() ?? 0,
      hasXdpProgram: Boolean(within(Attribute.Xdp, XDP_ATTACHED)?.[0]),
      vlanOn: isVlan ? attributes.get(Attribute.Parent)?.readUInt32LE() : undefined,
    };
  });
}

const SIOCETHTOOL = 0x8946;
const ETHTOOL_GFLAGS = 0x25;
const ETHTOOL_GCHANNELS = 0x3c;
const STRIPS_VLAN_TAGS = 1 << 8;
const IFREQ = { data: 16, bytes: 40 };

/** The words of `struct ethtool_channels`, and the one of `struct ethtool_value`. */
const enum Reply {
  Flags = 1,
  ReceiveQueues = 5,
  CombinedQueues = 8,
  Words = 9,
}

/** All zero if the driver does not say. */
function ethtool({ name }: Card, command: number): Uint32Array {
  const reply = new Uint32Array(new ArrayBuffer(Reply.Words * Uint32Array.BYTES_PER_ELEMENT)).fill(command, 0, 1);
  const request = Buffer.alloc(IFREQ.bytes);
  request.write(name);
  request.writeBigUInt64LE(BigInt(ptr(reply)), IFREQ.data);
  const fd = checked(libc.socket(Family.IPv4, SocketType.Udp, 0));
  libc.ioctl(fd, SIOCETHTOOL, request);
  libc.close(fd);
  return reply;
}

export function receiveQueuesOf(card: Card): number {
  const channels = ethtool(card, ETHTOOL_GCHANNELS);
  return Math.max(1, channels[Reply.ReceiveQueues] + channels[Reply.CombinedQueues]);
}

export function stripsVlanTags(card: Card): boolean {
  return (ethtool(card, ETHTOOL_GFLAGS)[Reply.Flags] & STRIPS_VLAN_TAGS) !== 0;
}
