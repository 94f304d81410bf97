/** A connected UDP socket and the queries pending on it. All of a thread's sockets share one batch each way. */
import { busyLoop, type Readable } from "../../system/busy-loop.ts";
import { BATCH, datagramBuffers, Datagrams } from "../../system/datagrams.ts";
import { messageOf } from "../../system/errors.ts";
import { IntMap } from "../../system/int-map.ts";
import { checked, isBusy, lastError, libc } from "../../system/libc.ts";
import { randomU16 } from "../../system/random.ts";
import { Sockaddr, SocketType } from "../../system/sockaddr.ts";
import { copyOf, readU16 } from "../../wire/bytes.ts";

/** An eighth of all tags, so that a free one is soon drawn. */
const MAX_PENDING = 8192;

/** One query over UDP. It stays on its socket until it accepts a reply, fails or is withdrawn. */
export abstract class UdpExchange {
  socket: ConnectedUdpSocket | undefined = undefined;
  /** 16 random bits, which the reply echoes. */
  tag = 0;

  /** Writes the datagram, marked with `tag`, and returns its length. `packet` has `MAX_DATAGRAM_BYTES`. */
  abstract encode(packet: Uint8Array): number;

  /** Given each datagram with the tag, valid only during the call. Returns false to go on waiting. */
  abstract accept(datagram: Uint8Array): boolean;

  abstract fail(error: Error): void;

  /** Encodes it again, and sends it from the same port, so that a spoofer gets no second target (RFC 5452 §5). */
  resend(): void {
    if (this.socket !== undefined) outbox().add(this.socket, this);
  }

  withdraw(): void {
    this.socket?.remove(this);
  }
}

/** The queries of one turn of the event loop. Those that follow each other on one socket leave in one system call. */
class Outbox {
  readonly #batch = new Datagrams(datagramBuffers());
  readonly #sockets: (ConnectedUdpSocket | undefined)[] = Array.from({ length: BATCH });
  #count = 0;
  #isDue = false;

  add(socket: ConnectedUdpSocket, exchange: UdpExchange): void {
    if (this.#count === BATCH) this.#flush();
    this.#batch.setLength(this.#count, exchange.encode(this.#batch.buffers[this.#count]));
    this.#sockets[this.#count++] = socket;
    if (!this.#isDue) busyLoop.beforeWaiting(this.#onTurnEnd);
    this.#isDue = true;
  }

  readonly #onTurnEnd = (): void => {
    this.#isDue = false;
    this.#flush();
  };

  #flush(): void {
    const sockets = this.#sockets;
    for (let start = 0, end = 1; start < this.#count; start = end++) {
      while (end < this.#count && sockets[end] === sockets[start]) end++;
      sockets[start]?.transmit(this.#batch, start, end);
    }
    sockets.fill(undefined, 0, this.#count);
    this.#count = 0;
  }
}

let threadOutbox: Outbox | undefined;
let threadInbox: Datagrams | undefined;
const outbox = (): Outbox => (threadOutbox ??= new Outbox());
const inbox = (): Datagrams => (threadInbox ??= new Datagrams(datagramBuffers()));

export class ConnectedUdpSocket implements Readable {
  sent = 0;
  readonly #fd: number;
  readonly #reader: Promise<Bun.udp.Socket<"uint8array">>;
  #pending = new IntMap<UdpExchange>();
  #state: "usable" | "retired" | "closed" = "usable";

  /** `tagAt` is where a reply echoes its query's tag. The socket is among `siblings` until it closes. */
  constructor(
    server: Uint8Array,
    private readonly tagAt: number,
    private readonly siblings: Set<ConnectedUdpSocket>,
    readonly openedAt: number,
  ) {
    const fd = (this.#fd = checked(libc.socket(server[Sockaddr.Family], SocketType.Udp, 0)));
    if (libc.connect(fd, server, server.length) < 0) {
      const error = lastError();
      libc.close(fd);
      throw error;
    }
    const socket: Bun.udp.SocketHandler<"uint8array"> = {
      data: (_socket, datagram) => this.#deliver(datagram),
      // Bun passes an ICMP error first, although its types put it second.
      error: (first: unknown, second: unknown) => this.#fail(second ?? first),
    };
    // Bun's types leave out the `fd` option.
    this.#reader = Bun.udpSocket({ fd, binaryType: "uint8array", socket } as Bun.udp.SocketOptions<"uint8array">);
    this.#reader.catch((error: unknown) => this.#fail(error));
    siblings.add(this);
    busyLoop.watch(fd, this);
  }

  get isUsable(): boolean {
    return this.#state === "usable";
  }

  get isIdle(): boolean {
    return this.#pending.size === 0;
  }

  send(exchange: UdpExchange): void {
    if (this.#pending.size >= MAX_PENDING) return exchange.fail(new Error("too many queries are waiting"));
    do exchange.tag = randomU16();
    while (this.#pending.get(exchange.tag) !== undefined);
    outbox().add(this, exchange);
    exchange.socket = this;
    this.#pending.set(exchange.tag, exchange);
    this.sent++;
  }

  remove(exchange: UdpExchange): void {
    exchange.socket = undefined;
    this.#pending.delete(exchange.tag);
    if (this.#state === "retired") this.retire();
  }

  /** Closes once the pending queries have ended. */
  retire(): void {
    if (this.isUsable) this.#state = "retired";
    if (this.isIdle) this.#close();
  }

  /** Closes now, and fails the pending queries. */
  abort(error: Error): void {
    const unanswered = this.#pending.entries().map(([, exchange]) => exchange);
    this.#pending = new IntMap();
    this.#close();
    for (const exchange of unanswered) {
      // An earlier exchange's callback may have withdrawn this one.
      if (exchange.socket !== this) continue;
      exchange.socket = undefined;
      exchange.fail(error);
    }
  }

  /** A datagram that the kernel has no room for is lost, as it could be anywhere on the way. */
  transmit(batch: Datagrams, start: number, end: number): void {
    if (this.#state === "closed" || batch.sendSegmented(this.#fd, start, end)) return;
    for (let slot = start; slot < end;) {
      const count = batch.send(this.#fd, slot, end);
      if (count < 0) return this.#failUnlessBusy();
      slot += count;
    }
  }

  readBatch(): number {
    const batch = inbox();
    const count = batch.receive(this.#fd);
    if (count < 0) this.#failUnlessBusy();
    for (let slot = 0; slot < count; slot++) this.#deliver(copyOf(batch.buffers[slot], 0, batch.receivedLength(slot)));
    return Math.max(0, count);
  }

  #deliver(datagram: Uint8Array): void {
    const exchange = this.#pending.get(readU16(datagram, this.tagAt));
    if (exchange?.accept(datagram) && exchange.socket === this) this.remove(exchange);
  }

  /** Deferred, since a failure callback may send again, into the batch that is being sent. */
  #failUnlessBusy(): void {
    if (!isBusy()) queueMicrotask(this.#fail.bind(this, lastError()));
  }

  /** An ICMP error does not say which query caused it, but all of them went the same way. */
  #fail(error: unknown): void {
    this.abort(new Error(`UDP failed: ${messageOf(error)}`));
  }

  #close(): void {
    if (!this.siblings.delete(this)) return;
    this.#state = "closed";
    busyLoop.unwatch(this.#fd, this);
    this.#reader.then(
      (reader) => reader.close(),
      () => libc.close(this.#fd),
    );
  }
}
