/** The kinds of socket, and their addresses as the kernel takes them. */
import { isIPv6 } from "node:net";
import { libc } from "./libc.ts";

export const enum Family {
  Unix = 1,
  IPv4 = 2,
  IPv6 = 10,
  Netlink = 16,
  Xdp = 44,
}

/** `SOCK_STREAM`, `SOCK_DGRAM` and `SOCK_RAW`, each with `SOCK_NONBLOCK` and `SOCK_CLOEXEC`. */
export const enum SocketType {
  Tcp = 0o2004001,
  Udp = 0o2004002,
  Raw = 0o2004003,
}

/** Offsets in `sockaddr_in` and `sockaddr_in6`. The family is in host byte order, port and address in network order. */
export const enum Sockaddr {
  Family = 0,
  Port = 2,
  IPv4Address = 4,
  IPv6Address = 8,
  Scope = 24,
  Bytes = 28,
}

/** `host` gives the family and any `%zone`; `address` is its 16 bytes, with IPv4 in the last four. */
export function encodeSockaddr(host: string, address: Uint8Array, port: number): Buffer {
  const sockaddr = Buffer.alloc(Sockaddr.Bytes);
  sockaddr.writeUInt16LE(isIPv6(host) ? Family.IPv6 : Family.IPv4, Sockaddr.Family);
  sockaddr.writeUInt16BE(port, Sockaddr.Port);
  if (isIPv6(host)) sockaddr.set(address, Sockaddr.IPv6Address);
  else sockaddr.set(address.subarray(-4), Sockaddr.IPv4Address);
  sockaddr.writeUInt32LE(scopeOf(host), Sockaddr.Scope);
  return sockaddr;
}

/** `struct sockaddr_un`. A path that starts with `@` is abstract. */
export function encodeUnixSockaddr(path: string): Buffer {
  return Buffer.concat([Uint8Array.of(Family.Unix, 0), Buffer.from(path.replace(/^@/, "\0"))]);
}

/** The index of the interface that a host's `%zone` names, or zero. */
export function scopeOf(host: string): number {
  if (!host.includes("%")) return 0;
  const zone = host.split("%")[1];
  return Number(zone) || libc.if_nametoindex(Buffer.from(`${zone}\0`));
}
