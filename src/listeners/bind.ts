/** Binds listening sockets without reading from them, which Bun's own sockets cannot do. */
import { checked, libc } from "../system/libc.ts";
import { encodeSockaddr, Sockaddr, SocketType } from "../system/sockaddr.ts";
import {
  IP_FREEBIND,
  getOption,
  IPV6_V6ONLY,
  setOption,
  SO_RCVBUF,
  SO_REUSEADDR,
  SO_REUSEPORT,
  SO_SNDBUF,
  SO_TYPE,
} from "../system/socket-options.ts";
import { addressFromBytes, addressToBytes, type Endpoint, formatAddress, parseAddress } from "../wire/address.ts";
import { socketNameOf } from "./socket-names.ts";

export type SocketKind = "udp" | "tcp";

const SOCK_DGRAM = 2;
const O_NONBLOCK = 0o4000;
const F_SETFL = 4;

/** Room for a burst of a few thousand queries. The kernel caps it at `net.core.rmem_max` and `wmem_max`. */
const UDP_BUFFER_BYTES = 4 << 20;
const TCP_BACKLOG = 4096;

export interface BindOptions {
  /** Other sockets of this user may bind the same port, and the kernel spreads clients over them. */
  shared: boolean;
  /** The address need not be usable yet, as a new IPv6 address is not for a second or two. */
  early?: boolean;
}

/** Returns the descriptor, or throws a `SystemError`. */
export function bindSocket(kind: SocketKind, { host, port }: Endpoint, { shared, early }: BindOptions): number {
  const address = parseAddress(host);
  if (address === undefined) throw new Error(`${host} is not an IP address`);
  const sockaddr = encodeSockaddr(host, addressToBytes(address), port);
  const fd = checked(libc.socket(sockaddr[Sockaddr.Family], kind === "tcp" ? SocketType.Tcp : SocketType.Udp, 0));
  try {
    if (shared) setOption(fd, SO_REUSEPORT, 1);
    if (early) setOption(fd, IP_FREEBIND, 1);
    if (host.includes(":")) setOption(fd, IPV6_V6ONLY, 1);
    if (kind === "tcp") setOption(fd, SO_REUSEADDR, 1);
    if (kind === "udp") for (const buffer of [SO_RCVBUF, SO_SNDBUF]) setOption(fd, buffer, UDP_BUFFER_BYTES);
    checked(libc.bind(fd, sockaddr, sockaddr.length));
    if (kind === "tcp" && shared) checked(libc.listen(fd, TCP_BACKLOG));
    return fd;
  } catch (error) {
    libc.close(fd);
    throw error;
  }
}

/** What an inherited descriptor is. It is made non-blocking, as the listeners need. */
export function describeSocket(fd: number): { kind: SocketKind; endpoint: Endpoint } {
  const name = socketNameOf(fd);
  if (name === undefined) throw new Error(`inherited descriptor ${fd} is not an IP socket`);
  checked(libc.fcntl(fd, F_SETFL, O_NONBLOCK));
  const endpoint = { host: formatAddress(addressFromBytes(name.address)), port: name.port };
  return { kind: getOption(fd, SO_TYPE) === SOCK_DGRAM ? "udp" : "tcp", endpoint };
}
