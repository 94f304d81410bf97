/** DNS over UDP. Bun's socket is a whole listener by itself; once it is busy, its descriptor is read in batches. */
import { Answer, Source } from "../query/answer.ts";
import { Later, type Waiter } from "../query/later.ts";
import { copyWords, Packet } from "../query/packet.ts";
import { Query } from "../query/query.ts";
import { busyLoop, type Readable } from "../system/busy-loop.ts";
import { BATCH, MAX_DATAGRAM_BYTES } from "../system/datagrams.ts";
import { messageOf } from "../system/errors.ts";
import { checked, libc } from "../system/libc.ts";
import { scopeOf } from "../system/sockaddr.ts";
import { ADDRESS_WORDS, parseAddress } from "../wire/address.ts";
import type { Listener, ListenerContext } from "./listener.ts";
import { stripProxyHeader } from "./proxy-protocol.ts";
import { Peer, QueryBatch, ReplyBatch } from "./udp-batch.ts";
import { Overflow } from "./udp-overflow.ts";

export class UdpListener implements Listener, Readable {
  readonly #packet = new Packet(MAX_DATAGRAM_BYTES);
  readonly #query = new Query("udp", this.#packet);
  readonly #peer = new Peer();
  readonly #queries: QueryBatch;
  readonly #replies: ReplyBatch;
  /** Apart, since one can fall due while a buffer of the others is on loan. */
  readonly #lateReplies: ReplyBatch;
  readonly #overflow: Overflow;
  #socket: Bun.udp.Socket<"buffer"> | undefined;
  #isBusy = false;
  #closed = false;
  #silenced = false;

  /** `fd` is a bound socket. It stays its owner's, who must keep it open while replies are owed. */
  static async open(fd: number, batching: boolean, context: ListenerContext): Promise<UdpListener> {
    const listener = new UdpListener(fd, batching, context);
    await listener.#adopt();
    if (batching) busyLoop.watch(fd, listener);
    return listener;
  }

  private constructor(
    private readonly fd: number,
    private readonly batching: boolean,
    private readonly context: ListenerContext,
  ) {
    this.#queries = new QueryBatch(fd);
    this.#replies = new ReplyBatch(fd);
    this.#lateReplies = new ReplyBatch(fd);
    this.#overflow = new Overflow(fd);
  }

  close(draining: boolean = false): void {
    this.#closed = true;
    this.#silenced = !draining;
    this.#socket?.close();
    busyLoop.unwatch(this.fd, this);
  }

  /**
   * Bun's socket cannot be paused, so its duplicate of the descriptor is closed meanwhile. That loses nothing between
   * its callbacks.
   */
  onBusy(isBusy: boolean): void {
    this.#isBusy = isBusy;
    if (isBusy) this.#setAside();
    else this.#resume();
  }

  readBatch(): number {
    const query = this.#query;
    const count = this.#queries.receive();
    query.now = this.context.clock.seconds();
    query.amidFlood = count === BATCH && this.#overflow.threatens(query.now);
    for (let slot = 0; slot < count; slot++) this.#answer(this.#queries.read(slot, this.#peer));
    query.amidFlood = false;
    this.#replies.flush();
    return count;
  }

  #setAside(): void {
    this.#socket?.close();
    this.#socket = undefined;
  }

  /** If there is no descriptor for Bun's socket, the queue is read on a timer until there is. */
  #resume(): void {
    if (this.#closed || this.#isBusy || this.#socket !== undefined) return;
    this.#adopt().catch(() => {
      if (!this.#closed) this.readBatch();
      setTimeout(() => this.#resume());
    });
  }

  async #adopt(): Promise<void> {
    const socket: Bun.udp.SocketHandler<"buffer"> = {
      data: (_, data, port, host) => this.#onDatagram(data, port, host),
      // An ICMP error about one client lands here. Without a handler it would end the thread.
      error: () => {},
    };
    // Bun's types leave out the `fd` option.
    this.#socket = await Bun.udpSocket({ fd: checked(libc.dup(this.fd)), socket } as Bun.udp.SocketOptions<"buffer">);
    if (this.#closed || this.#isBusy) this.#setAside();
  }

  #onDatagram(data: Buffer, port: number, host: string): void {
    if (parseAddress(host, this.#peer.address) === undefined) return;
    this.#peer.port = port;
    this.#peer.scope = scopeOf(host);
    this.#peer.host = host;
    this.#query.now = this.context.clock.seconds();
    this.#answer(this.#packet.fill(data.length > MAX_DATAGRAM_BYTES ? data.subarray(0, MAX_DATAGRAM_BYTES) : data));
    this.#replies.flush();
    if (this.batching) busyLoop.noteDatagram();
  }

  /** Answers a packet from `#peer`. If that is a proxy, the query is that of the client that it names. */
  #answer(packet: Packet): void {
    const { pipeline, config, proxies } = this.context;
    const query = this.#query;
    query.packet = packet;
    query.lent = this.#replies.next;
    copyWords(this.#peer.address, 0, query.client, 0, ADDRESS_WORDS);
    if (config.proxy_protocol_from.length > 0 && proxies.has(query.client)) stripProxyHeader(packet, query.client);
    const reply = pipeline.resolve(query);
    if (reply instanceof Answer) return this.#send(this.#peer, reply, this.#replies);
    const peer = new WaitingPeer(this.#peer, this.#lateReplies, this.#sendLate);
    if (reply instanceof Later) reply.tell(peer);
    else void reply.then((late) => peer.onAnswer(late));
  }

  readonly #sendLate = (peer: Peer, reply: Answer): void => {
    if (this.#lateReplies.isEmpty) busyLoop.beforeWaiting(this.#lateReplies.flush);
    this.#send(peer, reply, this.#lateReplies);
  };

  #send(peer: Peer, reply: Answer, batch: ReplyBatch): void {
    if (reply.source === Source.Dropped || this.#silenced) return;
    // Replies that are still owed after closing go out without Bun's socket.
    if (this.batching || this.#closed) return batch.add(reply, peer);
    try {
      this.#socket?.send(reply.message, peer.port, peer.host);
    } catch (error) {
      this.context.log.info(`could not reply over UDP: ${messageOf(error)}`);
    }
  }
}

/** The sender of a query that could not be answered at once. */
class WaitingPeer extends Peer implements Waiter {
  constructor(
    peer: Peer,
    private readonly batch: ReplyBatch,
    private readonly send: (peer: Peer, reply: Answer) => void,
  ) {
    super();
    copyWords(peer.address, 0, this.address, 0, ADDRESS_WORDS);
    this.port = peer.port;
    this.scope = peer.scope;
    this.host = peer.host;
  }

  get lent(): Answer {
    return this.batch.next;
  }

  onAnswer(reply: Answer): void {
    this.send(this, reply);
  }
}
