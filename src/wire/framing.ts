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

  /** Bytes received and not yet taken. */
  get pending(): number {
    return this.#buffer.length - this.#at;
  }

  /** The length that the next message announces, once its prefix has arrived. */
  get announced(): number | undefined {
    return this.pending < LENGTH_PREFIX_BYTES ? undefined : readU16(this.#buffer, this.#at);
  }

  /** Keeps `chunk`, so the caller must not reuse it. */
  push(chunk: Uint8Array): void {
    this.#buffer = this.pending === 0 ? chunk : Buffer.concat([this.#buffer.subarray(this.#at), chunk]);
    this.#at = 0;
  }

  /** The next message, if all of it has arrived. */
  take(): Uint8Array | undefined {
    const length = this.announced;
    if (length === undefined || this.pending < LENGTH_PREFIX_BYTES + length) return undefined;
    this.#at += LENGTH_PREFIX_BYTES + length;
    return this.#buffer.subarray(this.#at - length, this.#at);
  }
}
