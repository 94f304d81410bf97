/**
 * How a running resolver tells `doctor` what it has attached. The kernel does not say whether a socket copies, so the
 * words go in the name of an abstract socket, which takes no connections and ends with the process.
 */
import type { Host } from "../../system/host.ts";
import { checked, libc } from "../../system/libc.ts";
import { encodeUnixSockaddr, Family, SocketType } from "../../system/sockaddr.ts";

const prefixFor = (name: string): string => `@resolver XDP on ${name}: `;

/** Returns the socket. */
export function postNotice(name: string, description: string): number {
  const fd = checked(libc.socket(Family.Unix, SocketType.Tcp, 0));
  const sockaddr = encodeUnixSockaddr(prefixFor(name) + description);
  libc.bind(fd, sockaddr, sockaddr.length);
  return fd;
}

export function readNotice(host: Host, name: string): string | undefined {
  return host
    .text("proc/net/unix")
    ?.split(prefixFor(name))
    .at(1)
    ?.match(/^[\w ,-]+/)?.[0];
}
