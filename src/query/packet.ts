import { WORD_BYTES, wordsFor } from "../wire/bytes.ts";

/** A miss makes a few packets of up to this size. An `ArrayBuffer` or a view costs more than copying one by bytes. */
const MAX_SMALL_BYTES = 512;

/** A buffer for one message, seen as bytes and as words: copying by words needs no call and no new view. */
export class Packet {
  readonly bytes: Uint8Array;
  length = 0;
  #words: Int32Array | undefined;

  constructor(capacity: number) {
    const size = wordsFor(capacity) * WORD_BYTES;
    this.#words = size > MAX_SMALL_BYTES ? new Int32Array(new ArrayBuffer(size)) : undefined;
    this.bytes = this.#words === undefined ? new Uint8Array(size) : new Uint8Array(this.#words.buffer);
  }

  get words(): Int32Array {
    return (this.#words ??= new Int32Array(this.bytes.buffer));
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

  /** Copies the bytes from `start` up to `end` to the same place here, and perhaps the rest of their words. */
  copyFrom(source: Packet, start: number, end: number): void {
    const first = start >> 2;
    if (source.#words !== undefined && this.#words !== undefined)
      return copyWords(source.#words, first, this.#words, first, wordsFor(end) - first);
    const from = source.bytes;
    const to = this.bytes;
    for (let at = start; at < end; at++) to[at] = from[at];
  }

  /** Writes the message into `words`, from `at` on. Words are little-endian. */
  copyTo(words: Int32Array, at: number): void {
    const { bytes, length } = this;
    for (let from = 0; from < length; from += WORD_BYTES)
      words[at++] = bytes[from] | (bytes[from + 1] << 8) | (bytes[from + 2] << 16) | (bytes[from + 3] << 24);
  }
}

export function packetOf(message: Uint8Array): Packet {
  return new Packet(message.length).fill(message);
}

export function copyWords(from: Int32Array, fromAt: number, to: Int32Array, toAt: number, count: number): void {
  for (let i = 0; i < count; i++) to[toAt + i] = from[fromAt + i];
}
