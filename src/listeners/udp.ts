/** DNS over UDP. Bun's socket is a whole listener by itself; once it is busy, its descriptor is read in batches. */
import { Answer, Source } from "../query/answer.ts";
import { Packet } from "../query/packet.ts";
import { Query } from "../query/query.ts";
import { messageOf } from "../system/errors.ts";
import { checked, libc } from "../system/libc.ts";
import { type Address, ADDRESS_WORDS, parseAddress } from "../wire/address.ts";
import type { Listener, ListenerContext } from "./listener.ts";
import { stripProxyHeader } from "./proxy-protocol.ts";
import { DatagramBatch, MAX_DATAGRAM_BYTES } from "./udp-batch.ts";

/** Datagrams that follow each other this closely were waiting in the queue. */
const BUSY_GAP_MS = 0.02;
/** After this much draining, the event loop gets its turn: timers, TCP and upstream replies all wait for it. */
const DRAIN_MS = 1;

export class UdpListener implements Listener {
  readonly #packet = new Packet(MAX_DATAGRAM_BYTES);
  readonly #reply = new Answer(MAX_DATAGRAM_BYTES);
  readonly #query = new Query("udp", this.#packet);
  readonly #proxy: Address = new Int32Array(ADDRESS_WORDS);
  #socket: Bun.udp.Socket<"buffer"> | undefined;
  #batch: DatagramBatch | undefined;
  #idleSince = 0;
  #saturated = false;
  #closed = false;
  #silenced = false;

  /** `fd` is a bound socket. It stays its owner's, who must keep it open while replies are owed. */
  static async open(fd: number, batching: boolean, context: ListenerContext): Promise<UdpListener> {
    const listener = new UdpListener(fd, batching, context);
    await listener.#adopt();
    return listener;
  }

  private constructor(
    private readonly fd: number,
    private readonly batching: boolean,
    private readonly context: ListenerContext,
  ) {}

  close(draining: boolean = false): void {
    this.#closed = true;
    this.#silenced = !draining;
    this.#socket?.close();
    // The replies that are still owed go out without Bun's socket.
    this.#batch ??= new DatagramBatch(this.fd);
  }

  async #adopt(): Promise<void> {
    const socket: Bun.udp.SocketHandler<"buffer"> = {
      data: (_, data, port, host) => this.#onDatagram(data, port, host),
      // An ICMP error about one client lands here. Without a handler it would end the thread.
      error: () => {},
    };
    // Bun's types leave out the `fd` option.
    this.#socket = await Bun.udpSocket({ fd: checked(libc.dup(this.fd)), socket } as Bun.udp.SocketOptions<"buffer">);
    this.#saturated = false;
  }

  #onDatagram(data: Buffer, port: number, host: string): void {
    const busy = performance.now() - this.#idleSince < BUSY_GAP_MS;
    const query = this.#query;
    if (parseAddress(host, query.client) === undefined) return;
    query.packet = this.#packet.fill(data.length > MAX_DATAGRAM_BYTES ? data.subarray(0, MAX_DATAGRAM_BYTES) : data);
    query.lent = this.#reply;
    query.now = this.context.clock.seconds();
    const sender = this.#hasProxies ? this.#unwrap(query) : query.client;

    const reply = this.context.pipeline.resolve(query);
    if (reply instanceof Promise) void this.#sendLater(reply, this.#keep(sender), port, host);
    else this.#send(reply, sender, port, host);

    if (busy && this.batching && !this.#saturated && !this.#drain()) {
      this.#saturated = true;
      setImmediate(() => this.#drainAlone());
    }
    this.#idleSince = performance.now();
  }

  /**
   * While the queue never empties, Bun would take 256 datagrams one by one in every turn, and it cannot be paused.
   * So its duplicate of the descriptor is closed until the rush is over. That loses nothing between its callbacks.
   */
  #drainAlone(): void {
    this.#socket?.close();
    this.#socket = undefined;
    if (this.#closed) return;
    if (this.#drain()) this.#adopt().catch(() => setImmediate(() => this.#drainAlone()));
    else setImmediate(() => this.#drainAlone());
  }

  /** Returns whether it emptied the queue. */
  #drain(): boolean {
    const batch = (this.#batch ??= new DatagramBatch(this.fd));
    const until = performance.now() + DRAIN_MS;
    do {
      const count = batch.receive();
      if (count === 0) return true;
      this.#answerBatch(batch, count);
    } while (performance.now() < until);
    return false;
  }

  #answerBatch(batch: DatagramBatch, count: number): void {
    const { pipeline, clock } = this.context;
    const query = this.#query;
    query.now = clock.seconds();
    const hasProxies = this.#hasProxies;
    let unsent = 0;
    for (let slot = 0; slot < count; slot++) {
      query.packet = batch.queries[slot];
      query.lent = batch.replies[slot];
      batch.readSender(slot, query.client);
      const sender = hasProxies ? this.#unwrap(query) : query.client;
      const reply = pipeline.resolve(query);
      if (reply === query.lent) continue;
      // This slot has nothing to send now, so the run of replies before it goes by itself.
      batch.send(unsent, slot);
      unsent = slot + 1;
      if (reply instanceof Promise) void this.#sendLater(reply, this.#keep(sender), batch.senderPort(slot));
      else this.#send(reply, sender, batch.senderPort(slot), "");
    }
    batch.send(unsent, count);
  }

  get #hasProxies(): boolean {
    return this.context.config.proxy_protocol_from.length > 0;
  }

  /** If the query came from a proxy, makes it that of the client it names. Returns where the reply goes. */
  #unwrap({ packet, client }: Query): Address {
    if (!this.context.proxies.has(client)) return client;
    this.#proxy.set(client);
    stripProxyHeader(packet, client);
    return this.#proxy;
  }

  /** A copy that outlives this datagram. A query that waits has already made one of its client. */
  #keep(sender: Address): Address {
    return sender === this.#proxy ? sender.slice() : this.#query.keep().client;
  }

  async #sendLater(reply: Promise<Answer>, sender: Address, port: number, host: string = ""): Promise<void> {
    this.#send(await reply, sender, port, host);
  }

  /** `host` is the sender's address as Bun gave it, which only Bun's socket needs. */
  #send(reply: Answer, sender: Address, port: number, host: string): void {
    if (reply.source === Source.Dropped || this.#silenced) return;
    if (this.#batch !== undefined) return this.#batch.sendOne(reply, sender, port);
    try {
      this.#socket?.send(reply.message, port, host);
    } catch (error) {
      this.context.log.info(`could not reply over UDP: ${messageOf(error)}`);
    }
  }
}
