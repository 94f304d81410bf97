/** Many datagrams a system call, through `recvmmsg` and `sendmmsg`. The layouts are those of x86-64 Linux. */
import { ptr } from "bun:ffi";
import { libc } from "./libc.ts";
import { Pktinfo } from "./pktinfo.ts";
import { Sockaddr } from "./sockaddr.ts";

export const BATCH = 64;
/** The largest UDP query and reply. */
export const MAX_DATAGRAM_BYTES = 4096;
export const MSG_DONTWAIT = 0x40;

/** `struct mmsghdr`, in 32-bit words. */
const enum Mmsghdr {
  Name = 0,
  NameLength = 2,
  Vector = 4,
  VectorCount = 6,
  Control = 8,
  ControlLength = 10,
  Length = 14,
  Words = 16,
}

/** `struct iovec`, in 32-bit words. */
const enum Iovec {
  Base = 0,
  Length = 2,
  Words = 4,
}

/** `struct cmsghdr` for `UDP_SEGMENT`, in 32-bit words. */
const enum Cmsghdr {
  Length = 0,
  Level = 2,
  Type = 3,
  SegmentBytes = 4,
  Words = 6,
}

const SOL_UDP = 17;
const UDP_SEGMENT = 103;
/** The header and a 16-bit size. */
const SEGMENT_CMSG_BYTES = 18;
/** Shorter queries are not padded, so outside a benchmark they seldom have one length. */
const MIN_SEGMENT_BYTES = 384;

const WORD_BYTES = Int32Array.BYTES_PER_ELEMENT;

/** Views are made on an explicit buffer: a small typed array's own memory can move, and its pointer with it. */
function pinnedWords(count: number): Int32Array {
  return new Int32Array(new ArrayBuffer(count * WORD_BYTES));
}

function writePointer(words: Int32Array, at: number, pointer: number): void {
  words[at] = pointer % 2 ** 32;
  words[at + 1] = pointer / 2 ** 32;
}

export function datagramBuffers(): Uint8Array[] {
  return Array.from({ length: BATCH }, () => new Uint8Array(new ArrayBuffer(MAX_DATAGRAM_BYTES)));
}

/** A slot for each buffer. One batch serves for receiving or for sending, not for both. */
export class Datagrams {
  readonly #headers = pinnedWords(BATCH * Mmsghdr.Words);
  readonly #vectors = pinnedWords(BATCH * Iovec.Words);
  readonly #headerAt = Array.from({ length: BATCH }, (_, slot) =>
    ptr(this.#headers, slot * Mmsghdr.Words * WORD_BYTES),
  );

  readonly #segmented = pinnedWords(Mmsghdr.Words);
  readonly #control = pinnedWords(Cmsghdr.Words);
  readonly #vectorsAt = ptr(this.#vectors);

  /** `peers` holds a `Sockaddr` for each slot. Connected sockets need none. */
  constructor(
    readonly buffers: Uint8Array[],
    peers?: DataView,
  ) {
    this.#control[Cmsghdr.Length] = SEGMENT_CMSG_BYTES;
    this.#control[Cmsghdr.Level] = SOL_UDP;
    this.#control[Cmsghdr.Type] = UDP_SEGMENT;
    writePointer(this.#segmented, Mmsghdr.Control, ptr(this.#control));
    this.#segmented[Mmsghdr.ControlLength] = this.#control.byteLength;
    buffers.forEach((buffer, slot) => {
      const header = slot * Mmsghdr.Words;
      const vector = slot * Iovec.Words;
      writePointer(this.#headers, header + Mmsghdr.Vector, ptr(this.#vectors, vector * WORD_BYTES));
      this.#headers[header + Mmsghdr.VectorCount] = 1;
      writePointer(this.#vectors, vector + Iovec.Base, ptr(buffer));
      this.#vectors[vector + Iovec.Length] = buffer.length;
      if (peers === undefined) return;
      writePointer(this.#headers, header + Mmsghdr.Name, ptr(peers, slot * Sockaddr.Bytes));
      this.#headers[header + Mmsghdr.NameLength] = Sockaddr.Bytes;
    });
  }

  /** Gives each slot a `Pktinfo`, which is received or sent with its datagram. */
  addPktinfo(): Int32Array[] {
    const words = pinnedWords(BATCH * Pktinfo.Words);
    return this.buffers.map((_, slot) => {
      const info = words.subarray(slot * Pktinfo.Words, (slot + 1) * Pktinfo.Words);
      writePointer(this.#headers, slot * Mmsghdr.Words + Mmsghdr.Control, ptr(info));
      this.#headers[slot * Mmsghdr.Words + Mmsghdr.ControlLength] = info.byteLength;
      return info;
    });
  }

  /** Fills as many slots as there are datagrams waiting, and returns how many. With none, it returns -1. */
  receive(fd: number): number {
    return libc.recvmmsg(fd, this.#headerAt[0], BATCH, MSG_DONTWAIT, null);
  }

  receivedLength(slot: number): number {
    return this.#headers[slot * Mmsghdr.Words + Mmsghdr.Length];
  }

  setLength(slot: number, length: number): void {
    this.#vectors[slot * Iovec.Words + Iovec.Length] = length;
  }

  /** Sends the slots from `start` up to `end`, and returns how many went. If the first is refused, it returns -1. */
  send(fd: number, start: number, end: number): number {
    return libc.sendmmsg(fd, this.#headerAt[start], end - start, MSG_DONTWAIT);
  }

  /**
   * Sends several datagrams of one length as a whole, which passes the network stack once and is cut up at its end.
   * Returns false if nothing went: they are not such a run, or the kernel refuses, as it does if they need fragments.
   */
  sendSegmented(fd: number, start: number, end: number): boolean {
    const length = this.#lengthOf(start);
    if (end - start < 2 || length < MIN_SEGMENT_BYTES) return false;
    for (let slot = start + 1; slot < end; slot++) if (this.#lengthOf(slot) !== length) return false;
    this.#control[Cmsghdr.SegmentBytes] = length;
    writePointer(this.#segmented, Mmsghdr.Vector, this.#vectorsAt + start * Iovec.Words * WORD_BYTES);
    this.#segmented[Mmsghdr.VectorCount] = end - start;
    return libc.sendmsg(fd, this.#segmented, MSG_DONTWAIT) >= 0;
  }

  #lengthOf(slot: number): number {
    return this.#vectors[slot * Iovec.Words + Iovec.Length];
  }
}
