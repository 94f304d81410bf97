/**
 * A worker's end of a socket's rings. All that it knows follows from the rings' own indexes, so a worker that replaces
 * another carries on where that one stopped, and no frame is lost with it.
 */
import { MSG_DONTWAIT } from "../../system/datagrams.ts";
import { libc } from "../../system/libc.ts";
import { WORD_BYTES } from "../../wire/bytes.ts";
import type { Backlog } from "../udp-overflow.ts";
import { bufferOf } from "./memory.ts";
import { FRAME_BYTES, RECEIVE_FRAMES, type RingLayout, TRANSMIT_FRAMES, XDP_STATISTICS } from "./socket.ts";
import type { XdpSocket } from "./socket.ts";

const NEEDS_WAKEUP = 1;

/** `struct xdp_desc`, in 32-bit words. A frame's address is its offset among the frames, so it fits the low one. */
const enum Descriptor {
  Address = 0,
  Length = 2,
  Words = 4,
}
const FILL_ENTRY_WORDS = 2;

/** `struct xdp_statistics`, in 32-bit words. */
const enum Statistic {
  NoFreeFrame = 0,
  RingFull = 6,
  Words = 12,
}

/** Its indexes wrap at 32 bits. */
class Ring {
  readonly entries: Int32Array;
  readonly #words: Int32Array;
  readonly #producerAt: number;
  readonly #consumerAt: number;
  readonly #flagsAt: number;

  constructor(layout: RingLayout) {
    this.#words = new Int32Array(bufferOf(layout));
    this.entries = this.#words.subarray(layout.entries / WORD_BYTES);
    this.#producerAt = layout.producer / WORD_BYTES;
    this.#consumerAt = layout.consumer / WORD_BYTES;
    this.#flagsAt = layout.flags / WORD_BYTES;
  }

  get producer(): number {
    return Atomics.load(this.#words, this.#producerAt);
  }

  set producer(index: number) {
    Atomics.store(this.#words, this.#producerAt, index);
  }

  get consumer(): number {
    return Atomics.load(this.#words, this.#consumerAt);
  }

  set consumer(index: number) {
    Atomics.store(this.#words, this.#consumerAt, index);
  }

  get needsWakeup(): boolean {
    return (this.#words[this.#flagsAt] & NEEDS_WAKEUP) !== 0;
  }
}

/** Gives the kernel every frame for queries. Once, before the socket is bound. */
export function offerFrames(socket: XdpSocket): void {
  const fill = new Ring(socket.fill);
  for (let frame = 0; frame < RECEIVE_FRAMES; frame++) fill.entries[frame * FILL_ENTRY_WORDS] = frame * FRAME_BYTES;
  fill.producer = RECEIVE_FRAMES;
}

export class Receiver {
  readonly #fd: number;
  readonly #receive: Ring;
  readonly #fill: Ring;
  readonly #statistics = new Int32Array(Statistic.Words);
  readonly #statisticsBytes = Uint32Array.of(this.#statistics.byteLength);
  #first = 0;

  constructor(socket: XdpSocket) {
    this.#fd = socket.fd;
    this.#receive = new Ring(socket.receive);
    this.#fill = new Ring(socket.fill);
  }

  /** Takes up to `most` frames before they are answered, so that a query that kills this worker cannot kill the next. */
  take(most: number): number {
    const first = (this.#first = this.#receive.consumer);
    const count = Math.min(most, (this.#receive.producer - first) | 0);
    for (let slot = 0; slot < count; slot++)
      this.#fill.entries[((first + slot) & (RECEIVE_FRAMES - 1)) * FILL_ENTRY_WORDS] =
        this.addressOf(slot) & -FRAME_BYTES;
    this.#receive.consumer = (first + count) | 0;
    return count;
  }

  addressOf(slot: number): number {
    return this.#receive.entries[this.#descriptorOf(slot) + Descriptor.Address];
  }

  lengthOf(slot: number): number {
    return this.#receive.entries[this.#descriptorOf(slot) + Descriptor.Length];
  }

  /** Lets the kernel reuse every frame that was taken. Until then it has none with which to overwrite a descriptor. */
  release(): void {
    this.#fill.producer = (this.#receive.consumer + RECEIVE_FRAMES) | 0;
    if (this.#fill.needsWakeup) libc.recvfrom(this.#fd, null, 0, MSG_DONTWAIT, null, null);
  }

  readonly measure = (backlog: Backlog): void => {
    libc.getsockopt(this.#fd, ...XDP_STATISTICS, this.#statistics, this.#statisticsBytes);
    backlog.drops = this.#statistics[Statistic.NoFreeFrame] + this.#statistics[Statistic.RingFull];
    backlog.queued = (this.#receive.producer - this.#receive.consumer) | 0;
    backlog.capacity = RECEIVE_FRAMES;
  };

  #descriptorOf(slot: number): number {
    return ((this.#first + slot) & (RECEIVE_FRAMES - 1)) * Descriptor.Words;
  }
}

/** Each slot of the ring has a frame of its own, which is free again once the kernel has completed that many. */
export class Transmitter {
  readonly #fd: number;
  readonly #transmit: Ring;
  readonly #completion: Ring;
  #next: number;
  #completed: number;

  constructor(socket: XdpSocket) {
    this.#fd = socket.fd;
    this.#transmit = new Ring(socket.transmit);
    this.#completion = new Ring(socket.completion);
    this.#next = this.#transmit.producer;
    this.#completed = this.#completion.consumer;
  }

  get isFull(): boolean {
    return ((this.#next - this.#completed) | 0) >= TRANSMIT_FRAMES;
  }

  /** Where the next frame is to be written. */
  get address(): number {
    return (RECEIVE_FRAMES + (this.#next & (TRANSMIT_FRAMES - 1))) * FRAME_BYTES;
  }

  add(length: number): void {
    const descriptor = (this.#next & (TRANSMIT_FRAMES - 1)) * Descriptor.Words;
    this.#transmit.entries[descriptor + Descriptor.Address] = this.address;
    this.#transmit.entries[descriptor + Descriptor.Length] = length;
    this.#next = (this.#next + 1) | 0;
  }

  /**
   * When it copies, the kernel stops after so many frames, and after each that the card drops. What it cannot send now
   * goes with the next flush.
   */
  flush(): void {
    const transmit = this.#transmit;
    transmit.producer = this.#next;
    for (let sent = transmit.consumer; sent !== this.#next; sent = transmit.consumer) {
      const hasMore = libc.sendto(this.#fd, null, 0, MSG_DONTWAIT, null, 0) < 0;
      if (!hasMore || transmit.consumer === sent) break;
    }
    this.#completed = this.#completion.producer;
    this.#completion.consumer = this.#completed;
  }
}
