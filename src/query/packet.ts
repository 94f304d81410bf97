import { wordsFor } from "../wire/bytes.ts";

/** A miss needs three small packets, and a buffer of its own costs more than all the rest of one. So they share. */
const SLAB_BYTES = 4096;
const MAX_POOLED_BYTES = 512;
let slab = new ArrayBuffer(SLAB_BYTES);
let slabUsed = 0;

/** Room for one message, seen as bytes and as words: copying by words needs no call and no new view. */
export class Packet {
  readonly bytes: Uint8Array;
  readonly words: Int32Array;
  length = 0;

  constructor(capacity: number) {
    const bytes = wordsFor(capacity) * Int32Array.BYTES_PER_ELEMENT;
    const pooled = bytes <= MAX_POOLED_BYTES;
    if (pooled && slabUsed + bytes > SLAB_BYTES) [slab, slabUsed] = [new ArrayBuffer(SLAB_BYTES), 0];
    const buffer = pooled ? slab : new ArrayBuffer(bytes);
    const offset = pooled ? slabUsed : 0;
    if (pooled) slabUsed += bytes;
    this.bytes = new Uint8Array(buffer, offset, bytes);
    this.words = new Int32Array(buffer, offset, wordsFor(capacity));
  }

  /** The message alone, sharing this packet's memory. */
  get message(): Uint8Array {
    return this.bytes.subarray(0, this.length);
  }

  fill(message: Uint8Array): this {
    this.bytes.set(message);
    this.length = message.length;
    return this;
  }
}

export function copyWords(from: Int32Array, fromAt: number, to: Int32Array, toAt: number, count: number): void {
  for (let i = 0; i < count; i++) to[toAt + i] = from[fromAt + i];
}
