/** Messages on a stream, each behind a two-byte length (RFC 1035 §4.2.2). */
import { readU16, writeU16 } from "./bytes.ts";

export const LENGTH_PREFIX_BYTES = 2;
const NOTHING = new Uint8Array(0);

export function frame(message: Uint8Array): Uint8Array {
  const framed = new Uint8Array(LENGTH_PREFIX_BYTES + message.length);
  writeU16(framed, 0, message.length);
  framed.set(message, LENGTH_PREFIX_BYTES);
  return framed;
}

/** Puts messages back together from the chunks that a stream delivers. */
export class FrameReader {
  #buffer: Uint8Array = NOTHING;
  #at = 0;
  #end = 0;

  /** Bytes received and not yet taken. */
  get pending(): number {
    return this.#end - this.#at;
  }

  /** The length that the next message announces, once its prefix has arrived. */
  get announced(): number | undefined {
    return this.pending < LENGTH_PREFIX_BYTES ? undefined : readU16(this.#buffer, this.#at);
  }

  /** Keeps `chunk`, so the caller must not reuse it. */
  push(chunk: Uint8Array): void {
    const { pending } = this;
    if (pending === 0) return this.#hold(chunk, chunk.length);
    if (this.#end + chunk.length > this.#buffer.length) {
      // With room to spare, or a message that comes byte by byte would be copied once for each.
      const larger = Buffer.alloc(2 * pending + chunk.length);
      larger.set(this.#buffer.subarray(this.#at, this.#end));
      this.#hold(larger, pending);
    }
    this.#buffer.set(chunk, this.#end);
    this.#end += chunk.length;
  }

  /** The next message, if all of it has arrived. */
  take(): Uint8Array | undefined {
    const length = this.#arrived();
    if (length === undefined) return undefined;
    const start = this.#at + LENGTH_PREFIX_BYTES;
    const message = this.#buffer.subarray(start, start + length);
    this.#skipTo(start + length);
    return message;
  }

  /** As `take`, but allocates nothing: it copies the message to `target`, which must fit any, and returns its length. */
  takeInto(target: Uint8Array): number | undefined {
    const length = this.#arrived();
    if (length === undefined) return undefined;
    const buffer = this.#buffer;
    const start = this.#at + LENGTH_PREFIX_BYTES;
    for (let at = 0; at < length; at++) target[at] = buffer[start + at];
    this.#skipTo(start + length);
    return length;
  }

  #arrived(): number | undefined {
    const length = this.announced;
    return length !== undefined && this.pending >= LENGTH_PREFIX_BYTES + length ? length : undefined;
  }

  /** An idle stream holds no memory. */
  #skipTo(at: number): void {
    if (at === this.#end) this.#hold(NOTHING, 0);
    else this.#at = at;
  }

  #hold(buffer: Uint8Array, length: number): void {
    this.#buffer = buffer;
    this.#at = 0;
    this.#end = length;
  }
}
