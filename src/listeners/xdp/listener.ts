/** A worker's reader of one receive queue. A reply that cannot leave by the ring at once leaves by the UDP socket. */
import { Answer, Source } from "../../query/answer.ts";
import { Packet } from "../../query/packet.ts";
import { Query } from "../../query/query.ts";
import { busyLoop, type Readable } from "../../system/busy-loop.ts";
import { BATCH, MAX_DATAGRAM_BYTES } from "../../system/datagrams.ts";
import { replyingFrom } from "../../system/pktinfo.ts";
import { readWhenReadable, type Wait } from "../../system/readable.ts";
import { type Address, ADDRESS_WORDS, isIPv4, setIPv4 } from "../../wire/address.ts";
import { addressData } from "../../wire/rdata.ts";
import type { Listener, ListenerContext } from "../listener.ts";
import { UdpPeer } from "../udp-batch.ts";
import { Overflow } from "../udp-overflow.ts";
import { type DatagramReply, resolveDatagram, type UdpListener } from "../udp.ts";
import { Frames } from "./frame.ts";
import { Ethernet } from "./headers.ts";
import { bufferOf, type Region } from "./memory.ts";
import { Receiver, Transmitter } from "./rings.ts";
import { FRAME_BYTES, RECEIVE_FRAMES, type XdpSocket } from "./socket.ts";
import { QueueState } from "./tables.ts";

const ANY_IPV6: Address = new Int32Array(ADDRESS_WORDS);
const ANY_IPV4 = setIPv4(ANY_IPV6.slice(), 0);

/** What the main thread hands to a worker. */
export interface XdpQueue {
  socket: XdpSocket;
  state: Region;
  interfaceIndex: number;
}

/** One of the worker's UDP listeners, and where it is bound. */
export interface BoundUdpListener extends Pick<UdpPeer, "address" | "port" | "scope"> {
  listener: UdpListener;
}

export class XdpListener implements Listener, Readable {
  readonly #fd: number;
  readonly #state: DataView;
  readonly #frames: Frames;
  readonly #receiver: Receiver;
  readonly #transmitter: Transmitter;
  readonly #overflow: Overflow;
  readonly #packet = new Packet(MAX_DATAGRAM_BYTES);
  readonly #reply = new Answer(MAX_DATAGRAM_BYTES);
  readonly #query = new Query("udp", this.#packet);
  readonly #peer = new UdpPeer();
  readonly #local = new UdpPeer();
  #wait: Wait | undefined;

  constructor(
    { socket, state, interfaceIndex }: XdpQueue,
    private readonly sockets: () => BoundUdpListener[],
    private readonly context: ListenerContext,
  ) {
    this.#fd = socket.fd;
    this.#state = new DataView(bufferOf(state));
    this.#frames = new Frames(bufferOf(socket.frames));
    this.#receiver = new Receiver(socket);
    this.#transmitter = new Transmitter(socket);
    this.#overflow = new Overflow(this.#receiver.measure);
    this.#peer.scope = interfaceIndex;
    this.#state.setUint32(QueueState.IsRead, 1, true);
    this.onBusy(false);
    if (context.config.udp_batching) busyLoop.watch(this.#fd, this);
  }

  /** New queries go to the sockets, and those in the ring are answered. */
  close(): void {
    this.#state.setUint32(QueueState.IsRead, 0, true);
    this.#wait?.close();
    busyLoop.unwatch(this.#fd, this);
    this.#readAll();
  }

  /** Sends what the card could not take before. */
  maintain(): void {
    this.#readAll();
  }

  onBusy(isBusy: boolean): void {
    this.#wait?.close();
    this.#wait = isBusy ? undefined : readWhenReadable(this.#fd, this, this.context.config.udp_batching);
  }

  readBatch(): number {
    const query = this.#query;
    const receiver = this.#receiver;
    this.#state.setFloat64(QueueState.WaitingSince, 0, true);
    const mtu = Math.min(this.#state.getInt32(QueueState.Mtu, true), FRAME_BYTES - Ethernet.Bytes);
    const count = receiver.take(BATCH);
    query.now = this.context.clock.seconds();
    query.duringFlood = count === BATCH && this.#overflow.threatens(query.now);
    for (let slot = 0; slot < count; slot++) {
      const frame = receiver.addressOf(slot);
      if (this.#frames.readQuery(frame, receiver.lengthOf(slot), this.#packet, this.#peer)) this.#answer(frame, mtu);
    }
    receiver.release();
    this.#transmitter.flush();
    return count;
  }

  #readAll(): void {
    for (let read = 0; read < RECEIVE_FRAMES && this.readBatch() === BATCH;) read += BATCH;
  }

  #answer(frame: number, mtu: number): void {
    this.#query.lent = this.#reply;
    const reply = resolveDatagram(this.#query, this.#peer, this.context);
    if (reply instanceof Answer && (reply.source === Source.Dropped || this.#transmit(reply, frame, mtu))) return;
    this.#frames.readDestination(frame, this.#local);
    const own = this.sockets().find(this.#wasAsked);
    if (own === undefined) this.#sendByWildcard(reply);
    else own.listener.sendLate(this.#peer, reply);
  }

  readonly #wasAsked = (socket: BoundUdpListener): boolean =>
    this.#isBoundTo(socket, this.#local.address) && (socket.scope === 0 || socket.scope === this.#peer.scope);

  /** An address has no socket of its own under an inherited wildcard, or if it came after privileges were dropped. */
  #sendByWildcard(reply: DatagramReply): void {
    const { address } = this.#local;
    const boundTo = (any: Address): BoundUdpListener | undefined =>
      this.sockets().find((each) => this.#isBoundTo(each, any));
    this.#peer.pktinfo = replyingFrom(addressData(address).data, this.#peer.scope);
    ((isIPv4(address) ? boundTo(ANY_IPV4) : undefined) ?? boundTo(ANY_IPV6))?.listener.sendLate(this.#peer, reply);
    this.#peer.pktinfo = undefined;
  }

  #isBoundTo(socket: BoundUdpListener, address: Address): boolean {
    for (let word = 0; word < ADDRESS_WORDS; word++) if (socket.address[word] !== address[word]) return false;
    return socket.port === this.#local.port;
  }

  #transmit(reply: Answer, query: number, mtu: number): boolean {
    const transmitter = this.#transmitter;
    if (transmitter.isFull) return false;
    const length = this.#frames.writeReply(transmitter.address, query, reply, mtu);
    if (length > 0) transmitter.add(length);
    return length > 0;
  }
}
