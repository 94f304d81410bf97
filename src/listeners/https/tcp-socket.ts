/** What the kernel tells of a TCP socket that Bun holds, and what it lets us do to one. */
import { ptr } from "bun:ffi";
import { constants } from "node:os";
import { type ClientPrefix, prefixOf } from "../../clients/prefix.ts";
import { libc } from "../../system/libc.ts";
import { addressFromBytes, type Endpoint, formatAddress } from "../../wire/address.ts";
import { peerOf, socketNameOf } from "../socket-names.ts";

/** Says that an HTTP server has a new connection or listening socket. It is harmless where nobody listens for it. */
export const ARRIVAL_SIGNAL = "SIGURG";

const TCP_DEFER_ACCEPT = [6, 9] as const;
const TCP_INFO = [6, 11] as const;
const SO_ATTACH_FILTER = [1, 26] as const;
const SO_DETACH_FILTER = [1, 27] as const;
const SHUT_RDWR = 2;
const F_SETFL = 4;
const F_SETOWN = 8;
const F_SETSIG = 10;
const O_NONBLOCK = 0o4000;
const O_ASYNC = 0o20000;

const enum State {
  Established = 1,
  CloseWait = 8,
  Listen = 10,
}

const BPF_RETURN_ZERO = 6;
/** A `struct sock_filter` that drops every packet. */
const DROP_ALL = new Uint16Array(new ArrayBuffer(8)).fill(BPF_RETURN_ZERO, 0, 1);

export interface TcpSocket {
  local: Endpoint;
  listening: boolean;
  /** A connection that is closing has none. */
  client: ClientPrefix | undefined;
  peerPort: number | undefined;
}

/** `undefined` unless it is a TCP socket. */
export function tcpSocketAt(fd: number): TcpSocket | undefined {
  const state = new Uint8Array(1);
  if (libc.getsockopt(fd, ...TCP_INFO, state, Int32Array.of(state.length)) < 0) return undefined;
  const name = socketNameOf(fd);
  if (name === undefined) return undefined;
  const peer = state[0] === State.Established || state[0] === State.CloseWait ? peerOf(fd) : undefined;
  return {
    local: { host: formatAddress(addressFromBytes(name.address)), port: name.port },
    listening: state[0] === State.Listen,
    client: peer && prefixOf(addressFromBytes(peer.address)),
    peerPort: peer?.port,
  };
}

/** Bun then closes it, as it would one that its client had left. */
export function shutDown(connection: number): void {
  libc.shutdown(connection, SHUT_RDWR);
}

/** Makes the `HttpConnectionLimiter` limit a new HTTP server at once. */
export function announceListener(): void {
  process.kill(process.pid, ARRIVAL_SIGNAL);
}

/** Bun has the kernel keep silent connections waiting, uncounted, where they would fill a short backlog. */
export function setBacklog(listener: number, connections: number): void {
  libc.setsockopt(listener, ...TCP_DEFER_ACCEPT, Int32Array.of(0), Int32Array.BYTES_PER_ELEMENT);
  libc.listen(listener, connections);
}

export function signalArrivals(listener: number): void {
  libc.fcntl(listener, F_SETOWN, process.pid);
  libc.fcntl(listener, F_SETSIG, constants.signals[ARRIVAL_SIGNAL]);
  libc.fcntl(listener, F_SETFL, O_NONBLOCK | O_ASYNC);
}

/** While they are held back, the kernel ignores handshakes, and clients repeat them. */
export function holdBackHandshakes(listener: number, held: boolean): void {
  // A `struct sock_fprog`, of one instruction.
  const program = BigUint64Array.of(1n, BigInt(ptr(DROP_ALL)));
  const [level, name] = held ? SO_ATTACH_FILTER : SO_DETACH_FILTER;
  libc.setsockopt(listener, level, name, program, program.byteLength);
}
