/** Connected UDP sockets to one server, changed often so that the source port is hard to guess (RFC 5452 §9.2). */
import type { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { randomByte } from "../../system/random.ts";
import { encodeSockaddr } from "../../system/sockaddr.ts";
import { addressToBytes, type Endpoint, parseAddress } from "../../wire/address.ts";
import { type UdpExchange, ConnectedUdpSocket } from "./udp-socket.ts";

const ACTIVE_SOCKETS = 8;
/** A retired socket stays open for its last replies. With this many open, the active ones serve on instead. */
const MAX_SOCKETS = 64;
const QUERIES_PER_SOCKET = 512;
const SOCKET_LIFETIME_MS = 5000;
/** Queries that wait together share a socket, and so their system calls, in runs of this many. */
const RUN = 16;
const CLOSED = "the transport was closed";

export class UdpPool {
  readonly #active: (ConnectedUdpSocket | undefined)[] = Array.from({ length: ACTIVE_SOCKETS });
  readonly #open = new Set<ConnectedUdpSocket>();
  readonly #server: Uint8Array;
  #slot = randomByte() % ACTIVE_SOCKETS;
  #isClosed = false;

  /** `tagAt` is where a reply echoes its query's tag. */
  constructor(
    { host, port }: Endpoint,
    private readonly tagAt: number,
    private readonly clock: Clock,
  ) {
    const address = parseAddress(host);
    if (address === undefined) throw new Error(`${host} is not an IP address`);
    this.#server = encodeSockaddr(host, addressToBytes(address), port);
  }

  send(exchange: UdpExchange): void {
    // Closing fails the pending queries, and a retry of one must not open a socket that nobody would close.
    if (this.#isClosed) return exchange.fail(new Error(CLOSED));
    try {
      this.#socket().send(exchange);
    } catch (error) {
      exchange.fail(new Error(`UDP failed: ${messageOf(error)}`));
    }
  }

  /** A port that is not in use is given up at once, which also keeps hundreds of servers from holding descriptors. */
  maintain(): void {
    if (this.#open.size === 0) return;
    const oldest = this.clock.now() - SOCKET_LIFETIME_MS;
    for (const socket of this.#active) {
      if (socket?.isIdle) socket.retire();
      else if (socket !== undefined && socket.openedAt <= oldest) this.#retire(socket);
    }
  }

  close(): void {
    this.#isClosed = true;
    for (const socket of this.#open) socket.abort(new Error(CLOSED));
  }

  #socket(): ConnectedUdpSocket {
    const last = this.#active[this.#slot];
    if (last?.isUsable && !last.isIdle && last.sent % RUN === 0) this.#slot = (this.#slot + 1) % ACTIVE_SOCKETS;
    const socket = this.#active[this.#slot];
    if (socket !== undefined && socket.sent >= QUERIES_PER_SOCKET) this.#retire(socket);
    if (socket?.isUsable) return socket;
    return (this.#active[this.#slot] = new ConnectedUdpSocket(this.#server, this.tagAt, this.#open, this.clock.now()));
  }

  /** An empty slot counts as open, since its next query will open a socket. */
  #retire(socket: ConnectedUdpSocket): void {
    const vacant = ACTIVE_SOCKETS - this.#active.filter((active) => active?.isUsable).length;
    if (this.#open.size + vacant < MAX_SOCKETS) socket.retire();
  }
}
