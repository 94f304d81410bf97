/** Connected UDP sockets to one server, changed often so that the source port is hard to guess (RFC 5452 §9.2). */
import type { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { randomByte } from "../../system/random.ts";
import type { Endpoint } from "../../wire/address.ts";
import { abortAll, Channel } from "./channel.ts";
import type { Exchange } from "./exchange.ts";

const ACTIVE_SOCKETS = 8;
/** A retired socket stays open for its last replies. With this many open, the active ones serve on instead. */
const MAX_SOCKETS = 64;
const QUERIES_PER_SOCKET = 512;
const SOCKET_LIFETIME_MS = 5000;

export class UdpPool {
  readonly #active: (UdpChannel | undefined)[] = [];
  readonly #open = new Set<Channel>();

  constructor(
    private readonly endpoint: Endpoint,
    private readonly tagAt: number,
    private readonly clock: Clock,
  ) {}

  send(exchange: Exchange): void {
    const slot = randomByte() % ACTIVE_SOCKETS;
    let channel = this.#active[slot];
    if (channel !== undefined && channel.sent >= QUERIES_PER_SOCKET) this.#retire(channel);
    if (!channel?.isUsable) {
      channel = this.#active[slot] = new UdpChannel(this.endpoint, this.tagAt, this.#open, this.clock.now());
    }
    channel.send(exchange);
  }

  maintain(): void {
    if (this.#open.size === 0) return;
    const oldest = this.clock.now() - SOCKET_LIFETIME_MS;
    for (const channel of this.#active) if (channel !== undefined && channel.openedAt <= oldest) this.#retire(channel);
  }

  close(): void {
    abortAll(this.#open);
  }

  /** A slot with no usable socket opens one at its next query, so it counts already. */
  #retire(channel: UdpChannel): void {
    const vacant = ACTIVE_SOCKETS - this.#active.filter((active) => active?.isUsable).length;
    if (this.#open.size + vacant < MAX_SOCKETS) channel.retire();
  }
}

class UdpChannel extends Channel {
  sent = 0;
  #socket: Bun.udp.ConnectedSocket<"uint8array"> | undefined;
  readonly #unsent: Uint8Array[] = [];

  constructor(
    endpoint: Endpoint,
    tagAt: number,
    siblings: Set<Channel>,
    readonly openedAt: number,
  ) {
    super(tagAt, siblings);
    this.#connect(endpoint).catch((error: unknown) => this.#fail(error));
  }

  /** The queries of one turn of the event loop leave in one system call. */
  protected write(packet: Uint8Array): void {
    this.sent++;
    if (this.#unsent.push(packet) === 1) setImmediate(() => this.#flush());
  }

  protected release(): void {
    this.#socket?.close();
  }

  async #connect({ host, port }: Endpoint): Promise<void> {
    this.#socket = await Bun.udpSocket({
      hostname: host.includes(":") ? "::" : "0.0.0.0",
      connect: { hostname: host, port },
      binaryType: "uint8array",
      socket: {
        data: (_socket, datagram) => this.deliver(datagram),
        // Bun passes an ICMP error first, although its types put it second.
        error: (first: unknown, second: unknown) => this.#fail(second ?? first),
      },
    });
    if (this.isClosed) this.release();
    else this.#flush();
  }

  /** A datagram that the kernel has no room for is lost, as it could be anywhere on the way. */
  #flush(): void {
    if (this.#socket === undefined || this.isClosed || this.#unsent.length === 0) return;
    try {
      this.#socket.sendMany(this.#unsent.splice(0));
    } catch (error) {
      this.#fail(error);
    }
  }

  /** An ICMP error does not say which query caused it, but all of them went the same way. */
  #fail(error: unknown): void {
    this.abort(new Error(`UDP failed: ${messageOf(error)}`));
  }
}
