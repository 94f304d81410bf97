/** DNS over UDP. Bun's socket is a whole listener by itself; once it is busy, its descriptor is read in batches. */
import { Answer, Source } from "../query/answer.ts";
import { Packet } from "../query/packet.ts";
import { Query } from "../query/query.ts";
import { messageOf } from "../system/errors.ts";
import { formatAddress, parseAddress } from "../wire/address.ts";
import type { Listener, ListenerContext } from "./listener.ts";
import { DatagramBatch, MAX_DATAGRAM_BYTES } from "./udp-batch.ts";

/** Datagrams that follow each other this closely were waiting in the queue. */
const BUSY_GAP_MS = 0.02;
/** Bun holds a few datagrams of its own meanwhile, so one drain is short. */
const DRAIN_MS = 1;
/** After this much draining, the event loop gets its turn: timers, TCP and upstream replies all wait for it. */
const TURN_MS = 10;

type Socket = Bun.udp.Socket<"buffer">;

export class UdpListener implements Listener {
  readonly #packet = new Packet(MAX_DATAGRAM_BYTES);
  readonly #reply = new Answer(MAX_DATAGRAM_BYTES);
  readonly #query = new Query("udp", this.#packet);
  #socket: Socket | undefined;
  #batch: DatagramBatch | undefined;
  #idleSince = 0;
  #turnEndsAt: number | undefined;

  /** Takes over `fd`, a bound socket. */
  static async open(fd: number, batching: boolean, context: ListenerContext): Promise<UdpListener> {
    const listener = new UdpListener(fd, batching, context);
    const socket: Bun.udp.SocketHandler<"buffer"> = {
      data: (socket, data, port, host) => listener.#onDatagram(socket, data, port, host),
      // An ICMP error about one client lands here. Without a handler it would end the thread.
      error: () => {},
    };
    // Bun's types leave out the `fd` option.
    listener.#socket = await Bun.udpSocket({ fd, socket } as Bun.udp.SocketOptions<"buffer">);
    return listener;
  }

  private constructor(
    private readonly fd: number,
    private readonly batching: boolean,
    private readonly context: ListenerContext,
  ) {}

  close(): void {
    this.#socket?.close();
  }

  #onDatagram(socket: Socket, data: Buffer, port: number, host: string): void {
    const busy = performance.now() - this.#idleSince < BUSY_GAP_MS;
    const query = this.#query;
    const client = parseAddress(host);
    if (client === undefined) return;
    query.client.set(client);
    query.packet = this.#packet.fill(data.length > MAX_DATAGRAM_BYTES ? data.subarray(0, MAX_DATAGRAM_BYTES) : data);
    query.lent = this.#reply;
    query.now = this.context.clock.seconds();

    const reply = this.context.pipeline.resolve(query);
    if (reply instanceof Promise) this.#sendLater(socket, reply, port, host);
    else this.#send(socket, reply, port, host);
    if (busy && this.batching) this.#drain(socket);
    this.#idleSince = performance.now();
  }

  #drain(socket: Socket): void {
    const now = performance.now();
    if (this.#turnEndsAt === undefined) {
      this.#turnEndsAt = now + TURN_MS;
      setImmediate(() => (this.#turnEndsAt = undefined));
    }
    const batch = (this.#batch ??= new DatagramBatch(this.fd));
    const until = Math.min(now + DRAIN_MS, this.#turnEndsAt);
    while (performance.now() < until) {
      const count = batch.receive();
      if (count === 0) return;
      this.#answerBatch(socket, batch, count);
    }
  }

  #answerBatch(socket: Socket, batch: DatagramBatch, count: number): void {
    const { pipeline, clock } = this.context;
    const query = this.#query;
    query.now = clock.seconds();
    let unsent = 0;
    for (let slot = 0; slot < count; slot++) {
      query.packet = batch.queries[slot];
      query.lent = batch.replies[slot];
      batch.readSender(slot, query.client);
      const reply = pipeline.resolve(query);
      if (reply === query.lent) continue;
      // This slot has nothing to send now, so the run of replies before it goes by itself.
      batch.send(unsent, slot);
      unsent = slot + 1;
      if (reply instanceof Promise) this.#sendLater(socket, reply, batch.senderPort(slot), formatAddress(query.client));
    }
    batch.send(unsent, count);
  }

  #sendLater(socket: Socket, reply: Promise<Answer>, port: number, host: string): void {
    void reply.then((answer) => this.#send(socket, answer, port, host));
  }

  #send(socket: Socket, reply: Answer, port: number, host: string): void {
    if (reply.source === Source.Dropped || socket.closed) return;
    try {
      socket.send(reply.message, port, host);
    } catch (error) {
      this.context.log.info(`could not reply over UDP: ${messageOf(error)}`);
    }
  }
}
