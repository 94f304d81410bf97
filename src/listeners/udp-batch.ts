/** A listening socket's queries and replies, many to a system call. */
import type { Answer } from "../query/answer.ts";
import type { Packet } from "../query/packet.ts";
import { BATCH, Datagrams, MAX_DATAGRAM_BYTES } from "../system/datagrams.ts";
import { turnToReply } from "../system/pktinfo.ts";
import { Family, Sockaddr } from "../system/sockaddr.ts";
import { type Address, ADDRESS_WORDS, isIPv4, setIPv4 } from "../wire/address.ts";
import { WORD_BYTES } from "../wire/bytes.ts";

/** Where a datagram came from, and its reply goes. */
export class UdpPeer {
  readonly address: Address = new Int32Array(ADDRESS_WORDS);
  port = 0;
  /** The interface, for a link-local address. */
  scope = 0;
  /** The address as Bun gave it, which only Bun's socket needs. */
  host = "";
  /** On a wildcard socket, the address that was asked. The reply must come from it (RFC 2181 §4.1). */
  pktinfo: Int32Array | undefined = undefined;
}

/** The buffers of one system call: a packet, an address and perhaps `IP_PKTINFO` for each datagram. */
class Batch<Kind extends Packet> {
  protected readonly packets: Kind[];
  protected readonly peers = new DataView(new ArrayBuffer(BATCH * Sockaddr.Bytes));
  protected readonly datagrams: Datagrams;
  protected readonly pktinfo: Int32Array[] | undefined;

  constructor(
    protected readonly fd: number,
    isWildcard: boolean,
    kind: new (capacity: number) => Kind,
  ) {
    this.packets = Array.from({ length: BATCH }, () => new kind(MAX_DATAGRAM_BYTES));
    const buffers = this.packets.map(({ bytes }) => bytes);
    this.datagrams = new Datagrams(buffers, this.peers);
    this.pktinfo = isWildcard ? this.datagrams.addPktinfo() : undefined;
  }
}

export class QueryBatch extends Batch<Packet> {
  /** Fills as many slots as there are datagrams waiting, and returns how many. */
  receive(): number {
    return Math.max(0, this.datagrams.receive(this.fd));
  }

  /** The packet in this slot. Its sender is written to `peer`. */
  read(slot: number, peer: UdpPeer): Packet {
    const peers = this.peers;
    const at = slot * Sockaddr.Bytes;
    peer.port = peers.getUint16(at + Sockaddr.Port);
    if (peers.getUint16(at + Sockaddr.Family, true) === Family.IPv4) {
      setIPv4(peer.address, peers.getInt32(at + Sockaddr.IPv4Address));
    } else {
      peer.scope = peers.getInt32(at + Sockaddr.Scope, true);
      for (let word = 0; word < ADDRESS_WORDS; word++)
        peer.address[word] = peers.getInt32(at + Sockaddr.IPv6Address + word * WORD_BYTES);
    }
    if (this.pktinfo !== undefined) turnToReply((peer.pktinfo = this.pktinfo[slot]));
    const packet = this.packets[slot];
    packet.length = this.datagrams.receivedLength(slot);
    return packet;
  }
}

export class ReplyBatch extends Batch<Answer> {
  #count = 0;

  get isEmpty(): boolean {
    return this.#count === 0;
  }

  /** A reply that is made in this buffer needs no copying. */
  get next(): Answer {
    return this.packets[this.#count];
  }

  add(reply: Answer, { address, port, scope, pktinfo }: UdpPeer): void {
    if (reply !== this.next) this.next.copyFrom(reply, 0, reply.length);
    this.datagrams.setLength(this.#count, reply.length);
    const peers = this.peers;
    const at = this.#count * Sockaddr.Bytes;
    peers.setUint16(at + Sockaddr.Family, isIPv4(address) ? Family.IPv4 : Family.IPv6, true);
    peers.setUint16(at + Sockaddr.Port, port);
    if (isIPv4(address)) peers.setInt32(at + Sockaddr.IPv4Address, address[ADDRESS_WORDS - 1]);
    else {
      peers.setInt32(at + Sockaddr.Scope, scope, true);
      for (let word = 0; word < ADDRESS_WORDS; word++)
        peers.setInt32(at + Sockaddr.IPv6Address + word * WORD_BYTES, address[word]);
    }
    if (pktinfo !== undefined) this.pktinfo?.[this.#count].set(pktinfo);
    if (++this.#count === BATCH) this.flush();
  }

  /** A reply that the kernel refuses is skipped. */
  readonly flush = (): void => {
    for (let slot = 0; slot < this.#count;) slot += Math.max(1, this.datagrams.send(this.fd, slot, this.#count));
    this.#count = 0;
  };
}
