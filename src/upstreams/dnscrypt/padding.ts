/** How large a query packet is made. A UDP response is never larger than its query, so padding buys it room. */
import { randomByte } from "../../system/random.ts";
import { SAFE_UDP_BYTES } from "../../wire/edns.ts";
import { RESPONSE_OVERHEAD } from "./box.ts";

const BLOCK = 64;
export const LEAST_UDP_BYTES = 512;
/** Room for the largest answer that a query invites, if the server does not pad it. */
const MOST_DOUBLED_BYTES = roundUp(SAFE_UDP_BYTES + RESPONSE_OVERHEAD + 1);
/** With a relay's header, this is the last size that Ethernet carries over IPv6 without fragments. */
const MOST_UDP_BYTES = 1408;
/** The size in use with servers that lose fragments. */
export const UNFRAGMENTED_BYTES = 1252;
const MOST_RELAYED_BYTES = 4096;
/** What dnsdist may add to an answer. It also covers a post-quantum server's ticket and its last block. */
const MOST_RESPONSE_PADDING = 256;
const SMALL_REPLIES_TO_SHRINK = 1000;
/** A single loss may be chance. */
const LOSSES_TO_BLAME_FRAGMENTS = 2;
const REMEMBER_LOSS_MS = 3_600_000;

/** The padding rules for one kind of query packet. */
export interface PacketShape {
  /** The bytes around the padded query. */
  overhead: number;
  leastPadded: number;
  /** What must come to a whole number of blocks. */
  aligns: "packet" | "query";
}

function roundUp(bytes: number): number {
  return Math.ceil(bytes / BLOCK) * BLOCK;
}

function leastSize(query: Uint8Array, { overhead, leastPadded, aligns }: PacketShape): number {
  const padded = Math.max(leastPadded, query.length + 1);
  return aligns === "packet" ? roundUp(overhead + padded) : overhead + roundUp(padded);
}

/** As near to `wanted` as the shape allows, and above it only if the query needs that. */
function sizeNear(wanted: number, query: Uint8Array, shape: PacketShape): number {
  const excess = shape.aligns === "packet" ? 0 : (wanted - shape.overhead) % BLOCK;
  return Math.max(leastSize(query, shape), wanted - excess);
}

/** The packet sizes for one server, adjusted by its replies and losses. */
export class Padding {
  /** Doubles when the server truncates, and halves after a long run of replies that did not need the room. */
  #size = LEAST_UDP_BYTES;
  #smallReplies = 0;
  /** A lower bound on the size, after an answer was lost for lack of room. */
  #floor = 0;
  #floorUntil = -Infinity;
  #largeLosses = 0;
  #losesFragmentsUntil = -Infinity;

  constructor(private readonly fragmentsBlocked: boolean) {}

  /** For a query's first datagram. */
  wanted(now: number): number {
    const size = now < this.#floorUntil ? Math.max(this.#size, this.#floor) : this.#size;
    return now < this.#losesFragmentsUntil ? Math.min(size, UNFRAGMENTED_BYTES) : size;
  }

  /** Undefined for a query that is too long for UDP. */
  udpSize(wanted: number, query: Uint8Array, shape: PacketShape): number | undefined {
    const size = sizeNear(this.fragmentsBlocked ? UNFRAGMENTED_BYTES : wanted, query, shape);
    return size <= (this.fragmentsBlocked ? UNFRAGMENTED_BYTES : MOST_RELAYED_BYTES - BLOCK) ? size : undefined;
  }

  /**
   * A relay goes on over UDP, so even over TCP it is padding that makes room for the answer. Without one, a query is
   * padded by 1 to 256 bytes at random. dnsdist drops one that has more.
   */
  tcpSize(isRelayed: boolean, query: Uint8Array, shape: PacketShape): number {
    if (isRelayed) return sizeNear(this.fragmentsBlocked ? UNFRAGMENTED_BYTES : MOST_RELAYED_BYTES, query, shape);
    return leastSize(query, shape) + (shape.leastPadded > 0 ? 0 : BLOCK * (randomByte() % 4));
  }

  /** A datagram of `size` bytes brought `reply`. */
  answered(size: number, reply: Uint8Array): void {
    if (size > UNFRAGMENTED_BYTES) this.#largeLosses = 0;
    if (reply.length + RESPONSE_OVERHEAD >= this.#size / 2) this.#smallReplies = 0;
    else if (++this.#smallReplies >= SMALL_REPLIES_TO_SHRINK) this.#resize(this.#size / 2);
  }

  truncated(): void {
    this.#resize(2 * this.#size);
  }

  /** A datagram of `size` bytes brought nothing, and a later packet brought `reply`. */
  lost(size: number, reply: Uint8Array, now: number): void {
    const room = roundUp(reply.length + RESPONSE_OVERHEAD + MOST_RESPONSE_PADDING);
    if (room > size) {
      this.#floor = Math.max(Math.min(room, MOST_UDP_BYTES), now < this.#floorUntil ? this.#floor : 0);
      this.#floorUntil = now + REMEMBER_LOSS_MS;
    } else if (size > UNFRAGMENTED_BYTES && ++this.#largeLosses >= LOSSES_TO_BLAME_FRAGMENTS) {
      this.#losesFragmentsUntil = now + REMEMBER_LOSS_MS;
    }
  }

  #resize(bytes: number): void {
    this.#size = Math.min(MOST_DOUBLED_BYTES, Math.max(LEAST_UDP_BYTES, roundUp(bytes)));
    this.#smallReplies = 0;
  }
}
