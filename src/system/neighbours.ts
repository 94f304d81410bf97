/** The kernel's table of neighbours (ARP and NDP), read over rtnetlink(7). It takes no privilege. */
import { readSync } from "node:fs";
import { checked, libc } from "./libc.ts";

const AF_NETLINK = 16;
const RAW_NONBLOCK_CLOEXEC = 3 | 0o4000 | 0o2000000;
const NETLINK_ROUTE = 0;
const NLM_F_REQUEST_DUMP = 0x301;
/** The kernel sends no more at a time. */
const BUFFER_BYTES = 32_768;
const ALIGNMENT = 4;
const MAC_BYTES = 6;

const enum Kind {
  Error = 2,
  Done = 3,
  Neighbour = 28,
  GetNeighbours = 30,
}

/** Offsets in a `struct nlmsghdr` and the `struct ndmsg` after it. */
const enum Message {
  Length = 0,
  Kind = 4,
  Flags = 6,
  Family = 16,
  State = 24,
  Attributes = 28,
}

/** Offsets in a `struct rtattr`. */
const enum Attribute {
  Length = 0,
  Type = 2,
  Data = 4,
}

const NDA_DST = 1;
const NDA_LLADDR = 2;
/** AF_INET and AF_INET6. */
const IP_FAMILIES = [2, 10];
/** Multicast addresses, and links that have no hardware addresses. */
const NUD_NOARP = 0x40;

export interface Neighbour {
  /** 4 or 16 bytes. */
  address: Uint8Array;
  mac: string;
}

const buffer = Buffer.alloc(BUFFER_BYTES);
const aligned = (length: number): number => Math.ceil(length / ALIGNMENT) * ALIGNMENT;

export function readNeighbours(): Neighbour[] {
  const request = Buffer.alloc(Message.Attributes);
  request.writeUInt32LE(request.length, Message.Length);
  request.writeUInt16LE(Kind.GetNeighbours, Message.Kind);
  request.writeUInt16LE(NLM_F_REQUEST_DUMP, Message.Flags);
  const fd = checked(libc.socket(AF_NETLINK, RAW_NONBLOCK_CLOEXEC, NETLINK_ROUTE));
  try {
    checked(libc.sendto(fd, request, request.length, 0, null, 0));
    return [...repliesOn(fd)];
  } finally {
    libc.close(fd);
  }
}

/** The kernel makes each part of a dump as the one before is read, so no read waits. */
function* repliesOn(fd: number): Generator<Neighbour> {
  for (;;) {
    const end = readSync(fd, buffer);
    for (let at = 0; at < end;) {
      const message = buffer.subarray(at, at + buffer.readUInt32LE(at + Message.Length));
      const kind: Kind = message.readUInt16LE(Message.Kind);
      if (kind === Kind.Done) return;
      if (kind === Kind.Error) throw new Error("the kernel refused the request");
      const neighbour = kind === Kind.Neighbour ? neighbourIn(message) : undefined;
      if (neighbour !== undefined) yield neighbour;
      at += aligned(message.length);
    }
  }
}

function neighbourIn(message: Buffer): Neighbour | undefined {
  if (!IP_FAMILIES.includes(message[Message.Family]) || message.readUInt16LE(Message.State) & NUD_NOARP)
    return undefined;
  const attributes = new Map<number, Buffer>();
  for (let at = Message.Attributes; at < message.length;) {
    const length = message.readUInt16LE(at + Attribute.Length);
    attributes.set(message.readUInt16LE(at + Attribute.Type), message.subarray(at + Attribute.Data, at + length));
    at += aligned(length);
  }
  const [address, mac] = [attributes.get(NDA_DST), attributes.get(NDA_LLADDR)];
  if (address === undefined || mac?.length !== MAC_BYTES) return undefined;
  return { address: Uint8Array.from(address), mac: mac.toHex().replace(/..(?!$)/g, "$&:") };
}
