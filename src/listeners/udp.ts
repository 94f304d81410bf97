/**
 * DNS over UDP. Bun's socket is a whole listener by itself; once it is busy, its descriptor is read in batches. It does
 * not tell which address was asked, so a wildcard socket is always read in batches.
 */
import { Answer, Source } from "../query/answer.ts";
import { PendingAnswer, type AnswerWaiter } from "../query/pending-answer.ts";
import { copyWords, Packet } from "../query/packet.ts";
import { Query } from "../query/query.ts";
import { busyLoop, type Readable } from "../system/busy-loop.ts";
import { BATCH, MAX_DATAGRAM_BYTES } from "../system/datagrams.ts";
import { messageOf } from "../system/errors.ts";
import { checked, libc } from "../system/libc.ts";
import { trackAdopted, type AdoptedSocket } from "../system/adopted-sockets.ts";
import { readWhenReadable, type Wait } from "../system/readable.ts";
import { scopeOf } from "../system/sockaddr.ts";
import { ADDRESS_WORDS, parseAddress } from "../wire/address.ts";
import type { Listener, ListenerContext } from "./listener.ts";
import { stripProxyHeader } from "./proxy-protocol.ts";
import { UdpPeer, QueryBatch, ReplyBatch } from "./udp-batch.ts";
import { prepareUdp } from "./udp-options.ts";
import { measureSocket, Overflow } from "./udp-overflow.ts";

export type DatagramReply = Answer | PromiseLike<Answer>;

/** Answers the query's packet, which came from `peer`. If that is a proxy, the query is that of the client that it names. */
export function resolveDatagram(
  query: Query,
  peer: UdpPeer,
  { pipeline, config, proxies }: ListenerContext,
): DatagramReply {
  copyWords(peer.address, 0, query.client, 0, ADDRESS_WORDS);
  if (config.proxy_protocol_from.length > 0 && proxies.has(query.client)) stripProxyHeader(query.packet, query.client);
  return pipeline.resolve(query);
}

export class UdpListener implements Listener, Readable {
  readonly #packet = new Packet(MAX_DATAGRAM_BYTES);
  readonly #query = new Query("udp", this.#packet);
  readonly #peer = new UdpPeer();
  readonly #queries: QueryBatch;
  readonly #replies: ReplyBatch;
  /** A separate batch, since a late reply can be ready while a buffer of `#replies` is lent to a query. */
  readonly #lateReplies: ReplyBatch;
  readonly #overflow: Overflow;
  readonly #isWildcard: boolean;
  #socket: Bun.udp.Socket<"buffer"> | undefined;
  #adopted: AdoptedSocket | undefined;
  /** A wildcard uses this in place of Bun's socket. */
  #wait: Wait | undefined;
  #isBusy = false;
  #closed = false;
  #dropsReplies = false;

  /** `fd` is a bound socket. The caller still owns it, and must keep it open while replies are owed. */
  static async open(fd: number, batching: boolean, context: ListenerContext): Promise<UdpListener> {
    const listener = new UdpListener(fd, batching, context);
    await listener.#startReading();
    if (batching) busyLoop.watch(fd, listener);
    return listener;
  }

  private constructor(
    private readonly fd: number,
    private readonly batching: boolean,
    private readonly context: ListenerContext,
  ) {
    const { isWildcard } = prepareUdp(fd);
    this.#isWildcard = isWildcard;
    this.#queries = new QueryBatch(fd, isWildcard, Packet);
    this.#replies = new ReplyBatch(fd, isWildcard, Answer);
    this.#lateReplies = new ReplyBatch(fd, isWildcard, Answer);
    this.#overflow = new Overflow(measureSocket(fd));
  }

  close(draining: boolean = false): void {
    this.#closed = true;
    this.#dropsReplies = !draining;
    this.#stopReading();
    busyLoop.unwatch(this.fd, this);
  }

  /**
   * Bun's socket cannot be paused, so its duplicate of the descriptor is closed meanwhile. That loses nothing between
   * its callbacks.
   */
  onBusy(isBusy: boolean): void {
    this.#isBusy = isBusy;
    if (isBusy) this.#stopReading();
    else this.#resume();
  }

  readBatch(): number {
    const query = this.#query;
    const count = this.#queries.receive();
    query.now = this.context.clock.seconds();
    query.duringFlood = count === BATCH && this.#overflow.threatens(query.now);
    for (let slot = 0; slot < count; slot++) this.#answer(this.#queries.read(slot, this.#peer));
    query.duringFlood = false;
    this.#replies.flush();
    return count;
  }

  /** Sends a reply when it is ready, apart from the batch that is being read. */
  sendLate(peer: UdpPeer, reply: DatagramReply): void {
    if (reply instanceof Answer) return this.#sendLate(peer, reply);
    const waiting = new WaitingPeer(peer, this.#lateReplies, this.#sendLate);
    if (reply instanceof PendingAnswer) reply.tell(waiting);
    else void reply.then((late) => waiting.onAnswer(late));
  }

  #stopReading(): void {
    this.#adopted?.close();
    this.#wait?.close();
    this.#socket = this.#adopted = this.#wait = undefined;
  }

  /** If there is no descriptor for Bun's socket, the queue is read on a timer until there is. */
  #resume(): void {
    if (this.#closed || this.#isBusy || (this.#socket ?? this.#wait) !== undefined) return;
    this.#startReading().catch(() => {
      if (!this.#closed) this.readBatch();
      setTimeout(() => this.#resume());
    });
  }

  async #startReading(): Promise<void> {
    if (this.#isWildcard) this.#wait = readWhenReadable(this.fd, this, this.batching);
    else await this.#openSocket();
    if (this.#closed || this.#isBusy) this.#stopReading();
  }

  async #openSocket(): Promise<void> {
    const socket: Bun.udp.SocketHandler<"buffer"> = {
      data: (_, data, port, host) => this.#onDatagram(data, port, host),
      // An ICMP error about one client lands here. Without a handler it would end the thread.
      error: () => {},
    };
    const fd = checked(libc.dup(this.fd));
    // Bun's types leave out the `fd` option.
    const adopted = await Bun.udpSocket({ fd, socket } as Bun.udp.SocketOptions<"buffer">);
    this.#socket = adopted;
    this.#adopted = trackAdopted(fd, () => adopted.close());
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

  #answer(packet: Packet): void {
    const query = this.#query;
    query.packet = packet;
    query.lent = this.#replies.next;
    const reply = resolveDatagram(query, this.#peer, this.context);
    if (reply instanceof Answer) this.#send(this.#peer, reply, this.#replies);
    else this.sendLate(this.#peer, reply);
  }

  readonly #sendLate = (peer: UdpPeer, reply: Answer): void => {
    if (this.#lateReplies.isEmpty) busyLoop.beforeWaiting(this.#lateReplies.flush);
    this.#send(peer, reply, this.#lateReplies);
  };

  #send(peer: UdpPeer, reply: Answer, batch: ReplyBatch): void {
    if (reply.source === Source.Dropped || this.#dropsReplies) return;
    // A wildcard has no socket of Bun's, nor has a closed listener that still owes replies. XDP gives no `host`.
    if (this.batching || this.#socket === undefined || peer.host === "") return batch.add(reply, peer);
    try {
      this.#socket.send(reply.message, peer.port, peer.host);
    } catch (error) {
      this.context.log.info(`could not reply over UDP: ${messageOf(error)}`);
    }
  }
}

/** The sender of a query that could not be answered at once. */
class WaitingPeer extends UdpPeer implements AnswerWaiter {
  constructor(
    peer: UdpPeer,
    private readonly batch: ReplyBatch,
    private readonly send: (peer: UdpPeer, reply: Answer) => void,
  ) {
    super();
    copyWords(peer.address, 0, this.address, 0, ADDRESS_WORDS);
    this.port = peer.port;
    this.scope = peer.scope;
    this.host = peer.host;
    this.pktinfo = peer.pktinfo?.slice();
  }

  get lent(): Answer {
    return this.batch.next;
  }

  onAnswer(reply: Answer): void {
    this.send(this, reply);
  }
}
