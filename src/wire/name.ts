/** Domain names. A `Name` is the uncompressed wire form: length-prefixed labels, then a zero. */
import { copyOf, MalformedMessage, readU16 } from "./bytes.ts";
import { HEADER_BYTES } from "./header.ts";

export type Name = Uint8Array;

export const MAX_LABEL_BYTES = 63; // RFC 1035 §2.3.4
export const MAX_NAME_BYTES = 255;
export const POINTER_TAG = 0xc000; // RFC 1035 §4.1.4
export const MAX_POINTER_TARGET = 0x3fff;
/** A name has at most 127 labels, so a valid one needs no more pointers than that. */
const MAX_POINTER_HOPS = 127;
const POINTER_BYTE = POINTER_TAG >> 8;

export const ROOT: Name = Uint8Array.of(0);
/** What the `skip` functions return for bad input. Throwing would make a flood of garbage expensive. */
export const MALFORMED = -1;

const DOT = 0x2e;
const BACKSLASH = 0x5c;

/** DNS ignores case for ASCII letters only (RFC 4343 §3). */
export function foldByte(byte: number): number {
  return byte >= 0x41 && byte <= 0x5a ? byte | 0x20 : byte;
}

/** Folds four bytes at once. Label lengths are below `A`, so they pass unchanged. */
export function foldWord(word: number): number {
  const ascii = word & 0x7f7f7f7f;
  const fromA = (ascii + 0x3f3f3f3f) | 0;
  const pastZ = (ascii + 0x25252525) | 0;
  return word | (((fromA & ~pastZ & ~word) >> 2) & 0x20202020);
}

/** The offset after a name that uses no compression, such as a question's. */
export function skipPlainName(message: Uint8Array, start: number, end: number): number {
  const limit = Math.min(end, start + MAX_NAME_BYTES);
  for (let at = start; at < limit; at += message[at] + 1) {
    if (message[at] === 0) return at + 1;
    if (message[at] > MAX_LABEL_BYTES) break;
  }
  return MALFORMED;
}

/** The offset after a name. Pointers are followed, to prove that the whole name is sound. */
export function skipName(message: Uint8Array, start: number, end: number): number {
  let after = MALFORMED;
  let bytes = 0;
  let hops = 0;
  for (let at = start; at < end;) {
    const length = message[at];
    if (length >= POINTER_BYTE) {
      const target = readU16(message, at) & MAX_POINTER_TARGET;
      if (at + 2 > end || target >= at || target < HEADER_BYTES || ++hops > MAX_POINTER_HOPS) break;
      if (after === MALFORMED) after = at + 2;
      at = target;
    } else {
      bytes += length + 1;
      if (length > MAX_LABEL_BYTES || bytes > MAX_NAME_BYTES) break;
      if (length === 0) return after === MALFORMED ? at + 1 : after;
      at += length + 1;
    }
  }
  return MALFORMED;
}

const expanded = new Uint8Array(MAX_NAME_BYTES);
const otherExpanded = new Uint8Array(MAX_NAME_BYTES);

/** The name at `start`, with its pointers expanded. */
export function readName(message: Uint8Array, start: number, end: number = message.length): Name {
  if (skipName(message, start, end) === MALFORMED) throw new MalformedMessage("bad name");
  return copyOf(expanded, 0, expandName(message, start, expanded));
}

/** Copies the sound name at `start`, following its pointers, and gives its length. */
export function expandName(message: Uint8Array, start: number, into: Uint8Array): number {
  let length = 0;
  for (let at = start; message[at] !== 0;) {
    if (message[at] >= POINTER_BYTE) at = readU16(message, at) & MAX_POINTER_TARGET;
    else for (const next = at + message[at] + 1; at < next; at++) into[length++] = message[at];
  }
  into[length] = 0;
  return length + 1;
}

export function sameName(a: Name, b: Name): boolean {
  if (a.length !== b.length) return false;
  for (let at = 0; at < a.length; at++) if (a[at] !== b[at] && foldByte(a[at]) !== foldByte(b[at])) return false;
  return true;
}

/** Compares two names within one message, without allocating. A malformed one equals none. */
export function sameNameAt(message: Uint8Array, a: number, b: number): boolean {
  const end = message.length;
  if (skipName(message, a, end) === MALFORMED || skipName(message, b, end) === MALFORMED) return false;
  const length = expandName(message, a, expanded);
  if (expandName(message, b, otherExpanded) !== length) return false;
  for (let at = 0; at < length; at++) if (foldByte(expanded[at]) !== foldByte(otherExpanded[at])) return false;
  return true;
}

/** Lower-case text without the final dot; the root is `.`. Odd bytes are escaped, so it is safe to print. */
export function nameToText(name: Name, start: number = 0): string {
  const labels: string[] = [];
  for (let at = start; name[at] !== 0; at += name[at] + 1) {
    let label = "";
    for (let i = 1; i <= name[at]; i++) label += byteToText(foldByte(name[at + i]));
    labels.push(label);
  }
  return labels.join(".") || ".";
}

function byteToText(byte: number): string {
  if (byte <= 0x20 || byte >= 0x7f) return `\\${String(byte).padStart(3, "0")}`; // RFC 1035 §5.1
  return (byte === DOT || byte === BACKSLASH ? "\\" : "") + String.fromCharCode(byte);
}

/** Reads presentation text, with its `\.` and `\DDD` escapes. The final dot is optional. */
export function nameFromText(text: string): Name {
  if (text === ".") return ROOT;
  const plain = plainNameFrom(text, ROOT);
  if (plain !== undefined) return plain;
  const refuse = (cause: string): Error => new Error(`${JSON.stringify(text)} is not a domain name: ${cause}`);
  if (/[^!-~]/.test(text.replaceAll("\\ ", ""))) throw refuse("it has a space or a character outside ASCII");
  const labels: number[][] = [[]];
  for (const [token, digits, quoted] of text.matchAll(/\\(\d{3})|\\(\D)|./g)) {
    const byte = digits === undefined ? (quoted ?? token).charCodeAt(0) : Number(digits);
    if (token === "\\" || byte > 0xff) throw refuse("it has a bad escape");
    if (token === ".") labels.push([]);
    else labels[labels.length - 1].push(byte);
  }
  if (labels.length > 1 && labels[labels.length - 1].length === 0) labels.pop();
  if (labels.some((label) => label.length === 0)) throw refuse("it has an empty label");
  if (labels.some((label) => label.length > MAX_LABEL_BYTES)) throw refuse(`a label is over ${MAX_LABEL_BYTES} bytes`);
  const name = Uint8Array.from([...labels.flatMap((label) => [label.length, ...label]), 0]);
  if (name.length > MAX_NAME_BYTES) throw refuse(`it is over ${MAX_NAME_BYTES} bytes`);
  return name;
}

/**
 * A sound name without escapes, as nearly all in a large file are. Undefined for any other text. Without a final dot,
 * it lies under `origin`.
 */
export function plainNameFrom(text: string, origin: Name): Name | undefined {
  const isAbsolute = text.charCodeAt(text.length - 1) === DOT;
  const length = isAbsolute ? text.length - 1 : text.length;
  const tail = isAbsolute ? ROOT : origin;
  if (length + 1 + tail.length > MAX_NAME_BYTES) return undefined;
  const name = new Uint8Array(length + 1 + tail.length);
  for (let at = 0; at < tail.length; at++) name[length + 1 + at] = tail[at];
  let label = 0;
  for (let at = 0; at <= length; at++) {
    const byte = at < length ? text.charCodeAt(at) : DOT;
    if (byte <= 0x20 || byte >= 0x7f || byte === BACKSLASH) return undefined;
    if (byte !== DOT) {
      name[at + 1] = byte;
      continue;
    }
    if (at === label || at - label > MAX_LABEL_BYTES) return undefined;
    name[label] = at - label;
    label = at + 1;
  }
  return name;
}
