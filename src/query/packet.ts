import { wordsFor } from "../wire/bytes.ts";

/** Room for one message, seen as bytes and as words: copying by words needs no call and no new view. */
export class Packet {
  readonly bytes: Uint8Array;
  readonly words: Int32Array;
  length = 0;

  constructor(capacity: number) {
    const buffer = new ArrayBuffer(wordsFor(capacity) * Int32Array.BYTES_PER_ELEMENT);
    this.bytes = new Uint8Array(buffer);
    this.words = new Int32Array(buffer);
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
