/** The two ends of a socket that is known only by its descriptor. */
import { libc } from "../system/libc.ts";
import { Family, Sockaddr } from "../system/sockaddr.ts";

export interface SocketName {
  /** 4 or 16 bytes. */
  address: Uint8Array;
  port: number;
}

/** `undefined` unless it is an IP socket. */
export function socketNameOf(fd: number): SocketName | undefined {
  return nameBy(libc.getsockname, fd);
}

/** `undefined` unless it is a connected IP socket. */
export function peerOf(fd: number): SocketName | undefined {
  return nameBy(libc.getpeername, fd);
}

function nameBy(call: typeof libc.getsockname, fd: number): SocketName | undefined {
  const sockaddr = Buffer.alloc(Sockaddr.Bytes);
  if (call(fd, sockaddr, Int32Array.of(sockaddr.length)) < 0) return undefined;
  const family = sockaddr.readUInt16LE(Sockaddr.Family);
  const port = sockaddr.readUInt16BE(Sockaddr.Port);
  if (family === Family.IPv4) return { address: sockaddr.subarray(Sockaddr.IPv4Address, Sockaddr.IPv6Address), port };
  return family === Family.IPv6
    ? { address: sockaddr.subarray(Sockaddr.IPv6Address, Sockaddr.Scope), port }
    : undefined;
}
