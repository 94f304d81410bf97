/** How large a query packet is made. A UDP response is never larger than its query, so padding buys it room. */
import { randomByte } from "../../system/random.ts";
import { SAFE_UDP_BYTES } from "../../wire/edns.ts";
import { QUERY_OVERHEAD, RESPONSE_OVERHEAD } from "./session.ts";

const BLOCK = 64;
const LEAST_UDP_BYTES = 512;
/** Room for the largest answer that a query invites. More would only risk fragments. */
const MOST_UDP_BYTES = roundUp(SAFE_UDP_BYTES + RESPONSE_OVERHEAD + 1);
/** The size in use with servers that lose fragments. */
const UNFRAGMENTED_BYTES = 1252;
const SMALL_REPLIES_TO_SHRINK = 1000;

function roundUp(bytes: number): number {
  return Math.ceil(bytes / BLOCK) * BLOCK;
}

function leastSize(query: Uint8Array): number {
  return roundUp(QUERY_OVERHEAD + query.length + 1);
}

/** Pads by 1 to 256 bytes at random. dnsdist drops a TCP query that has more. */
export function tcpSize(query: Uint8Array): number {
  return leastSize(query) + BLOCK * (randomByte() % 4);
}

/** Doubles when the server truncates, and halves after a long run of replies that did not need the room. */
export class UdpSizeEstimator {
  #size = LEAST_UDP_BYTES;
  #smallReplies = 0;

  constructor(private readonly fragmentsBlocked: boolean) {}

  sizeFor(query: Uint8Array): number {
    return Math.max(leastSize(query), this.fragmentsBlocked ? UNFRAGMENTED_BYTES : this.#size);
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
