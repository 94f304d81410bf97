/** Reads the kernel's tables over rtnetlink(7). It takes no privilege. */
import { readSync } from "node:fs";
import { checked, libc } from "./libc.ts";
import { Family, SocketType } from "./sockaddr.ts";

const NETLINK_ROUTE = 0;
const NLM_F_REQUEST_DUMP = 0x301;
const NLMSG_ERROR = 2;
const NLMSG_DONE = 3;
/** The kernel sends no more at a time. */
const BUFFER_BYTES = 32_768;
const ALIGNMENT = 4;
/** The rest of an attribute's type is flags. */
const TYPE_MASK = 0x3fff;

/** `struct nlmsghdr`. */
const enum Header {
  Length = 0,
  Kind = 4,
  Flags = 6,
  Bytes = 16,
}

/** `struct rtattr`. */
const enum Attribute {
  Length = 0,
  Type = 2,
  Data = 4,
}

const buffer = Buffer.alloc(BUFFER_BYTES);
const aligned = (length: number): number => Math.ceil(length / ALIGNMENT) * ALIGNMENT;

/** Each row of a table: a structure of `rowBytes`, and attributes after it. */
export function dump(kind: number, rowBytes: number): Buffer[] {
  const request = Buffer.alloc(Header.Bytes + rowBytes);
  request.writeUInt32LE(request.length, Header.Length);
  request.writeUInt16LE(kind, Header.Kind);
  request.writeUInt16LE(NLM_F_REQUEST_DUMP, Header.Flags);
  const fd = checked(libc.socket(Family.Netlink, SocketType.Raw, NETLINK_ROUTE));
  try {
    checked(libc.sendto(fd, request, request.length, 0, null, 0));
    return [...rowsOn(fd)];
  } finally {
    libc.close(fd);
  }
}

/** The kernel makes each part of a dump as the one before is read, so no read waits. */
function* rowsOn(fd: number): Generator<Buffer> {
  for (;;) {
    const part = Buffer.from(buffer.subarray(0, readSync(fd, buffer)));
    for (let at = 0; at < part.length;) {
      const message = part.subarray(at, at + part.readUInt32LE(at + Header.Length));
      const kind = message.readUInt16LE(Header.Kind);
      if (kind === NLMSG_DONE) return;
      if (kind === NLMSG_ERROR) throw new Error("the kernel refused the request");
      yield message.subarray(Header.Bytes);
      at += aligned(message.length);
    }
  }
}

export function attributesIn(bytes: Buffer): Map<number, Buffer> {
  const attributes = new Map<number, Buffer>();
  for (let at = 0; at < bytes.length;) {
    const end = at + bytes.readUInt16LE(at + Attribute.Length);
    attributes.set(bytes.readUInt16LE(at + Attribute.Type) & TYPE_MASK, bytes.subarray(at + Attribute.Data, end));
    at = aligned(end);
  }
  return attributes;
}
