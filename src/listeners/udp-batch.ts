/** Many datagrams a system call, through `recvmmsg` and `sendmmsg`. The layouts are those of x86-64 Linux. */
import { ptr } from "bun:ffi";
import { Answer } from "../query/answer.ts";
import { Packet } from "../query/packet.ts";
import { libc } from "../system/libc.ts";
import { Family, Sockaddr } from "../system/sockaddr.ts";
import { type Address, ADDRESS_WORDS, isIPv4, setIPv4 } from "../wire/address.ts";

const BATCH = 64;
/** The largest UDP query and reply. */
export const MAX_DATAGRAM_BYTES = 4096;
const MSG_DONTWAIT = 0x40;

/** `struct mmsghdr`, in 32-bit words. */
const enum Mmsghdr {
  Name = 0,
  NameLength = 2,
  Vector = 4,
  VectorCount = 6,
  Length = 14,
  Words = 16,
}

/** `struct iovec`, in 32-bit words. */
const enum Iovec {
  Base = 0,
  Length = 2,
  Words = 4,
}

const WORD_BYTES = Int32Array.BYTES_PER_ELEMENT;

/** Views are made on an explicit buffer: a small typed array's own memory can move, and its pointer with it. */
function pinnedWords(count: number): Int32Array {
  return new Int32Array(new ArrayBuffer(count * WORD_BYTES));
}

function writePointer(words: Int32Array, at: number, pointer: number): void {
  words[at] = pointer % 2 ** 32;
  words[at + 1] = pointer / 2 ** 32;
}

/** One header and one vector for each packet. */
class Headers {
  readonly words = pinnedWords(BATCH * Mmsghdr.Words);
  readonly vectors = pinnedWords(BATCH * Iovec.Words);

  constructor(packets: Packet[], peers: DataView) {
    packets.forEach((packet, slot) => {
      const header = slot * Mmsghdr.Words;
      const vector = slot * Iovec.Words;
      writePointer(this.words, header + Mmsghdr.Name, ptr(peers, slot * Sockaddr.Bytes));
      writePointer(this.words, header + Mmsghdr.Vector, ptr(this.vectors, vector * WORD_BYTES));
      writePointer(this.vectors, vector + Iovec.Base, ptr(packet.bytes));
      this.words[header + Mmsghdr.NameLength] = Sockaddr.Bytes;
      this.words[header + Mmsghdr.VectorCount] = 1;
      this.vectors[vector + Iovec.Length] = packet.bytes.length;
    });
  }
}

/** Slot `n` holds a query, its sender and its reply. The batch serves one socket, whose family never changes. */
export class DatagramBatch {
  readonly queries = Array.from({ length: BATCH }, () => new Packet(MAX_DATAGRAM_BYTES));
  readonly replies = Array.from({ length: BATCH }, () => new Answer(MAX_DATAGRAM_BYTES));
  readonly #peers = new DataView(new ArrayBuffer(BATCH * Sockaddr.Bytes));
  readonly #recipient = new DataView(new ArrayBuffer(Sockaddr.Bytes));
  readonly #recipientAt = ptr(this.#recipient);
  readonly #incoming = new Headers(this.queries, this.#peers);
  readonly #outgoing = new Headers(this.replies, this.#peers);
  readonly #incomingAt = ptr(this.#incoming.words);
  readonly #outgoingAt = Array.from({ length: BATCH }, (_, slot) =>
    ptr(this.#outgoing.words, slot * Mmsghdr.Words * WORD_BYTES),
  );

  constructor(private readonly fd: number) {}

  /** Fills as many slots as there are datagrams waiting, and returns how many. */
  receive(): number {
    const count = Math.max(0, libc.recvmmsg(this.fd, this.#incomingAt, BATCH, MSG_DONTWAIT, null));
    for (let slot = 0; slot < count; slot++) {
      this.queries[slot].length = this.#incoming.words[slot * Mmsghdr.Words + Mmsghdr.Length];
    }
    return count;
  }

  readSender(slot: number, address: Address): void {
    const at = slot * Sockaddr.Bytes;
    if (this.#peers.getUint16(at + Sockaddr.Family, true) === Family.IPv4) {
      setIPv4(address, this.#peers.getInt32(at + Sockaddr.IPv4Address));
      return;
    }
    for (let word = 0; word < ADDRESS_WORDS; word++) {
      address[word] = this.#peers.getInt32(at + Sockaddr.IPv6Address + word * WORD_BYTES);
    }
  }

  senderPort(slot: number): number {
    return this.#peers.getUint16(slot * Sockaddr.Bytes + Sockaddr.Port);
  }

  /** Sends the replies in the slots from `start` up to `end`. One that the kernel refuses is skipped. */
  send(start: number, end: number): void {
    for (let slot = start; slot < end; slot++) {
      this.#outgoing.vectors[slot * Iovec.Words + Iovec.Length] = this.replies[slot].length;
    }
    for (let slot = start; slot < end;) {
      slot += Math.max(1, libc.sendmmsg(this.fd, this.#outgoingAt[slot], end - slot, MSG_DONTWAIT));
    }
  }

  /** Sends a reply that was not ready in time for its batch. */
  sendOne(reply: Answer, address: Address, port: number): void {
    const to = this.#recipient;
    to.setUint16(Sockaddr.Family, isIPv4(address) ? Family.IPv4 : Family.IPv6, true);
    to.setUint16(Sockaddr.Port, port);
    if (isIPv4(address)) to.setInt32(Sockaddr.IPv4Address, address[3]);
    else address.forEach((value, word) => to.setInt32(Sockaddr.IPv6Address + word * WORD_BYTES, value));
    libc.sendto(this.fd, reply.bytes, reply.length, MSG_DONTWAIT, this.#recipientAt, Sockaddr.Bytes);
  }
}
