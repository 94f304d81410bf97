/** Big-endian integers, as DNS writes them. */

export function readU16(bytes: Uint8Array, at: number): number {
  return (bytes[at] << 8) | bytes[at + 1];
}

export function readU32(bytes: Uint8Array, at: number): number {
  return ((bytes[at] << 24) | (bytes[at + 1] << 16) | (bytes[at + 2] << 8) | bytes[at + 3]) >>> 0;
}

export function writeU16(bytes: Uint8Array, at: number, value: number): void {
  bytes[at] = value >> 8;
  bytes[at + 1] = value;
}

export function writeU32(bytes: Uint8Array, at: number, value: number): void {
  bytes[at] = value >> 24;
  bytes[at + 1] = value >> 16;
  bytes[at + 2] = value >> 8;
  bytes[at + 3] = value;
}

export const WORD_BYTES = Int32Array.BYTES_PER_ELEMENT;

export function numberBytes(value: number, bytes: number): Uint8Array {
  const buffer = Buffer.alloc(bytes);
  buffer.writeUIntBE(value, 0, bytes);
  return buffer;
}

/** How many 32-bit words it takes to hold this many bytes. */
export function wordsFor(bytes: number): number {
  return (bytes + 3) >> 2;
}

/** From this size on, a call to `slice` costs less than a loop. */
const SLICE_BYTES = 32;

/** A copy that shares no memory, which `Buffer.slice` does not give. */
export function copyOf(bytes: Uint8Array, start: number = 0, end: number = bytes.length): Uint8Array {
  if (end - start >= SLICE_BYTES && end <= bytes.length && !(bytes instanceof Buffer)) return bytes.slice(start, end);
  const copy = new Uint8Array(end - start);
  for (let at = start; at < end; at++) copy[at - start] = bytes[at];
  return copy;
}

/** The parts end to end. For small ones it is far cheaper than `Buffer.concat`. */
export function joined(parts: Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(parts.reduce((sum, { length }) => sum + length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}

/** Thrown for bytes that are not a well-formed DNS message. */
export class MalformedMessage extends Error {}
