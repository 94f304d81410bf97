/** How large a query packet is made. A UDP response is never larger than its query, so padding buys it room. */
import { randomByte } from "../../system/random.ts";
import { SAFE_UDP_BYTES } from "../../wire/edns.ts";
import { RESPONSE_OVERHEAD } from "./box.ts";

const BLOCK = 64;
const LEAST_UDP_BYTES = 512;
/** Room for the largest answer that a query invites. More would only risk fragments. */
const MOST_UDP_BYTES = roundUp(SAFE_UDP_BYTES + RESPONSE_OVERHEAD + 1);
/** The size in use with servers that lose fragments. */
export const UNFRAGMENTED_BYTES = 1252;
const MOST_RELAYED_BYTES = 4096;
const SMALL_REPLIES_TO_SHRINK = 1000;

/** What a kind of query packet demands of its padding. */
export interface Shape {
  /** The bytes around the padded query. */
  overhead: number;
  leastPadded: number;
  /** What must come to a whole number of blocks. */
  aligns: "packet" | "query";
}

function roundUp(bytes: number): number {
  return Math.ceil(bytes / BLOCK) * BLOCK;
}

function leastSize(query: Uint8Array, { overhead, leastPadded, aligns }: Shape): number {
  const padded = Math.max(leastPadded, query.length + 1);
  return aligns === "packet" ? roundUp(overhead + padded) : overhead + roundUp(padded);
}

/** As near to `wanted` as the shape allows, and above it only if the query needs that. */
function sizeNear(wanted: number, query: Uint8Array, shape: Shape): number {
  const excess = shape.aligns === "packet" ? 0 : (wanted - shape.overhead) % BLOCK;
  return Math.max(leastSize(query, shape), wanted - excess);
}

/** Pads by 1 to 256 bytes at random. dnsdist drops a TCP query that has more. */
export function tcpSize(query: Uint8Array, shape: Shape): number {
  return leastSize(query, shape) + (shape.leastPadded > 0 ? 0 : BLOCK * (randomByte() % 4));
}

/** A relay goes on over UDP, so even over TCP it is padding that makes room for the answer. */
export function relayedTcpSize(query: Uint8Array, shape: Shape, fragmentsBlocked: boolean): number {
  return sizeNear(fragmentsBlocked ? UNFRAGMENTED_BYTES : MOST_RELAYED_BYTES, query, shape);
}

/** Doubles when the server truncates, and halves after a long run of replies that did not need the room. */
export class UdpSizeEstimator {
  #size = LEAST_UDP_BYTES;
  #smallReplies = 0;

  constructor(private readonly fragmentsBlocked: boolean) {}

  sizeFor(query: Uint8Array, shape: Shape): number {
    return sizeNear(this.fragmentsBlocked ? UNFRAGMENTED_BYTES : this.#size, query, shape);
  }

  truncated(): void {
    this.#resize(2 * this.#size);
  }

  answered(reply: Uint8Array): void {
    if (reply.length + RESPONSE_OVERHEAD >= this.#size / 2) this.#smallReplies = 0;
    else if (++this.#smallReplies >= SMALL_REPLIES_TO_SHRINK) this.#resize(this.#size / 2);
  }

  reset(): void {
    this.#resize(LEAST_UDP_BYTES);
  }

  #resize(bytes: number): void {
    this.#size = Math.min(MOST_UDP_BYTES, Math.max(LEAST_UDP_BYTES, roundUp(bytes)));
    this.#smallReplies = 0;
  }
}
