/** Reads a query out of an Ethernet frame, and writes the frame of its reply. It trusts nothing that the filter checked. */
import type { Packet } from "../../query/packet.ts";
import { randomU16 } from "../../system/random.ts";
import { ADDRESS_WORDS, isIPv4, setIPv4 } from "../../wire/address.ts";
import { WORD_BYTES } from "../../wire/bytes.ts";
import type { UdpPeer } from "../udp-batch.ts";
import { CHECKSUM_MODULUS, Ethernet, IPv4, IPv6, type IpVersion, swapped, Udp, V4, V6 } from "./headers.ts";
import { IPV4_FRAGMENT_MASK, IPV4_WITHOUT_OPTIONS, IPV6_VERSION, UDP_PROTOCOL } from "./headers.ts";

const HOP_LIMIT = 64;
const MAC_BYTES = 6;

/** Checksums do not depend on byte order (RFC 1071 §2), so they are summed as this machine reads. */
const LITTLE_ENDIAN = true;
const halvesOf = (word: number): number => (word & 0xffff) + (word >>> 16);
const checksumOf = (sum: number): number => CHECKSUM_MODULUS - (sum % CHECKSUM_MODULUS);

/** Frames are named by their offsets in `memory`. */
export class Frames {
  readonly #view: DataView;

  constructor(memory: ArrayBuffer) {
    this.#view = new DataView(memory);
  }

  /** Copies the datagram to `packet` and its sender to `peer`. False unless the frame is whole and can be answered. */
  readQuery(frame: number, length: number, packet: Packet, peer: UdpPeer): boolean {
    const view = this.#view;
    if (length < V4.udp + Udp.Bytes) return false;
    const ip = this.#versionOf(frame);
    if (length < ip.udp + Udp.Bytes || !(ip === V4 ? this.#isPlainIPv4(frame) : this.#isPlainIPv6(frame))) return false;
    const udp = frame + ip.udp;
    const end = ip.countsFrom + view.getUint16(frame + ip.length);
    const size = end - ip.udp - Udp.Bytes;
    if (end > length || size < 0 || size > packet.bytes.length) return false;
    if (view.getUint16(udp + Udp.Length) !== Udp.Bytes + size) return false;

    const sum = this.#copyIn(udp + Udp.Bytes, size, packet) + this.#sumOfHeaders(frame, ip);
    // Only IPv4 may go without a checksum (RFC 8200 §8.1).
    if (view.getUint16(udp + Udp.Checksum) === 0 ? ip === V6 : sum % CHECKSUM_MODULUS !== 0) return false;
    this.#readPeer(frame + ip.source, udp + Udp.SourcePort, ip, peer);
    return peer.port !== 0 && isIPv4(peer.address) === (ip === V4);
  }

  /** The address and port that a query was sent to. */
  readDestination(query: number, local: UdpPeer): void {
    const ip = this.#versionOf(query);
    this.#readPeer(query + ip.destination, query + ip.udp + Udp.DestinationPort, ip, local);
  }

  /** Returns the length of the frame, or zero if the packet would exceed `mtu`. */
  writeReply(frame: number, query: number, reply: Packet, mtu: number): number {
    const view = this.#view;
    const ip = this.#versionOf(query);
    const udp = frame + ip.udp;
    const length = ip.udp + Udp.Bytes + reply.length;
    if (length - Ethernet.Bytes > mtu) return 0;

    this.#exchange(frame + Ethernet.Destination, query + Ethernet.Destination, MAC_BYTES);
    view.setUint16(frame + Ethernet.Type, ip.etherType);
    view.setUint16(frame + ip.length, length - ip.countsFrom);
    this.#exchange(frame + ip.source, query + ip.source, ip.addressBytes);
    if (ip === V4) this.#finishIPv4(frame);
    else this.#finishIPv6(frame);

    this.#exchange(udp, query + ip.udp, Udp.DestinationPort);
    view.setUint16(udp + Udp.Length, Udp.Bytes + reply.length);
    view.setUint16(udp + Udp.Checksum, 0);
    const sum = this.#copyOut(udp + Udp.Bytes, reply) + this.#sumOfHeaders(frame, ip);
    view.setUint16(udp + Udp.Checksum, checksumOf(sum), LITTLE_ENDIAN);
    return length;
  }

  #versionOf(frame: number): IpVersion {
    return this.#view.getUint16(frame + Ethernet.Type) === V4.etherType ? V4 : V6;
  }

  #isPlainIPv4(frame: number): boolean {
    const view = this.#view;
    return (
      view.getUint8(frame + IPv4.VersionAndLength) === IPV4_WITHOUT_OPTIONS &&
      view.getUint8(frame + IPv4.Protocol) === UDP_PROTOCOL &&
      (view.getUint16(frame + IPv4.Fragment) & IPV4_FRAGMENT_MASK) === 0 &&
      this.#sum(frame + Ethernet.Bytes, frame + IPv4.End) % CHECKSUM_MODULUS === 0
    );
  }

  #isPlainIPv6(frame: number): boolean {
    const view = this.#view;
    return (
      view.getUint16(frame + Ethernet.Type) === V6.etherType &&
      view.getUint8(frame + IPv6.Version) >> 4 === IPV6_VERSION &&
      view.getUint8(frame + IPv6.NextHeader) === UDP_PROTOCOL
    );
  }

  /** Routers may fragment it, as they may a socket's reply. So its number must be hard to guess (RFC 9715). */
  #finishIPv4(frame: number): void {
    const view = this.#view;
    view.setUint16(frame + IPv4.VersionAndLength, IPV4_WITHOUT_OPTIONS << 8);
    view.setUint16(frame + IPv4.Identification, randomU16());
    view.setUint16(frame + IPv4.Fragment, 0);
    view.setUint8(frame + IPv4.TimeToLive, HOP_LIMIT);
    view.setUint8(frame + IPv4.Protocol, UDP_PROTOCOL);
    view.setUint16(frame + IPv4.Checksum, 0);
    const sum = this.#sum(frame + Ethernet.Bytes, frame + IPv4.End);
    view.setUint16(frame + IPv4.Checksum, checksumOf(sum), LITTLE_ENDIAN);
  }

  #finishIPv6(frame: number): void {
    this.#view.setUint32(frame + IPv6.Version, IPV6_VERSION << 28);
    this.#view.setUint8(frame + IPv6.NextHeader, UDP_PROTOCOL);
    this.#view.setUint8(frame + IPv6.HopLimit, HOP_LIMIT);
  }

  #readPeer(address: number, port: number, ip: IpVersion, peer: UdpPeer): void {
    const view = this.#view;
    peer.port = view.getUint16(port);
    if (ip === V4) return void setIPv4(peer.address, view.getInt32(address));
    for (let word = 0; word < ADDRESS_WORDS; word++) peer.address[word] = view.getInt32(address + word * WORD_BYTES);
  }

  /** Copies two neighbouring fields of `bytes` each, the second first. */
  #exchange(to: number, from: number, bytes: number): void {
    const view = this.#view;
    for (let at = 0; at < bytes; at += 2) {
      view.setUint16(to + at, view.getUint16(from + bytes + at, LITTLE_ENDIAN), LITTLE_ENDIAN);
      view.setUint16(to + bytes + at, view.getUint16(from + at, LITTLE_ENDIAN), LITTLE_ENDIAN);
    }
  }

  /** The UDP header and the pseudo-header (RFC 768). The addresses lie just before the former. */
  #sumOfHeaders(frame: number, ip: IpVersion): number {
    const udp = frame + ip.udp;
    const length = this.#view.getUint16(udp + Udp.Length, LITTLE_ENDIAN);
    return this.#sum(frame + ip.source, udp + Udp.Bytes) + length + swapped(UDP_PROTOCOL);
  }

  #sum(start: number, end: number): number {
    let sum = 0;
    for (let at = start; at < end; at += WORD_BYTES) sum += halvesOf(this.#view.getInt32(at, LITTLE_ENDIAN));
    return sum;
  }

  /** Returns the sum of what it copied. */
  #copyIn(from: number, length: number, packet: Packet): number {
    const view = this.#view;
    const { words, bytes } = packet;
    let sum = 0;
    let at = 0;
    for (; at + WORD_BYTES <= length; at += WORD_BYTES)
      sum += halvesOf((words[at >> 2] = view.getInt32(from + at, LITTLE_ENDIAN)));
    for (; at < length; at++) sum += (bytes[at] = view.getUint8(from + at)) << (8 * (at & 1));
    packet.length = length;
    return sum;
  }

  #copyOut(to: number, { words, bytes, length }: Packet): number {
    const view = this.#view;
    let sum = 0;
    let at = 0;
    for (; at + WORD_BYTES <= length; at += WORD_BYTES) {
      view.setInt32(to + at, words[at >> 2], LITTLE_ENDIAN);
      sum += halvesOf(words[at >> 2]);
    }
    for (; at < length; at++) {
      view.setUint8(to + at, bytes[at]);
      sum += bytes[at] << (8 * (at & 1));
    }
    return sum;
  }
}
