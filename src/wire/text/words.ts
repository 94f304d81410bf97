/** The single words of master-file text: numbers, times, strings and names (RFC 1035 §5.1). */
import { MAX_NAME_BYTES, type Name, nameFromText, nameToText, plainNameFrom } from "../name.ts";

const MAX_SHOWN_CHARACTERS = 80;
const UNIT_SECONDS: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };

/** A word as a message quotes it: short and printable. */
export function shown(word: string): string {
  const short = word.length > MAX_SHOWN_CHARACTERS ? `${word.slice(0, MAX_SHOWN_CHARACTERS)}...` : word;
  return `'${short.replace(/[^ -~]+/g, (odd) => escaped(Buffer.from(odd)))}'`;
}

export function expected(what: string, word: string): Error {
  return new Error(`expected ${what}, not ${shown(word)}`);
}

export function numberFrom(word: string, most: number): number {
  if (!/^\d+$/.test(word) || Number(word) > most) throw expected(`a number from 0 to ${most}`, word);
  return Number(word);
}

/** Seconds, or BIND's units, as in `1h30m`. */
export function secondsFrom(word: string, most: number): number {
  if (/^\d+$/.test(word) && Number(word) <= most) return Number(word);
  if (!/^(\d+|(\d+[smhdw])+)$/i.test(word)) throw expected("a time, such as 300 or 1h30m", word);
  let seconds = 0;
  for (const [, count, unit] of word.toLowerCase().matchAll(/(\d+)(\D?)/g)) {
    seconds += Number(count) * UNIT_SECONDS[unit || "s"];
  }
  if (seconds > most) throw expected(`at most ${most} seconds`, word);
  return seconds;
}

export function isQuoted(word: string): boolean {
  return word.startsWith('"');
}

/** The bytes that a string stands for. Characters outside ASCII are UTF-8. */
export function bytesFrom(word: string): Buffer {
  if (!/[\\\ufffd]/.test(word)) return Buffer.from(isQuoted(word) ? word.slice(1, -1) : word);
  if (word.includes("\ufffd")) throw new Error(`${shown(word)} was not saved as UTF-8; save it so, or write \\DDD`);
  const written = Buffer.from(isQuoted(word) ? word.slice(1, -1) : word).toString("latin1");
  const plain = written.replace(/\\(\d{1,3}|[^])/g, (escape, rest: string) => {
    if (!/\d/.test(rest)) return rest;
    if (rest.length < 3 || Number(rest) > 0xff) throw expected("an escape from \\000 to \\255", escape);
    return String.fromCharCode(Number(rest));
  });
  return Buffer.from(plain, "latin1");
}

export function quoted(bytes: Uint8Array): string {
  return `"${escaped(bytes)}"`;
}

function escaped(bytes: Uint8Array): string {
  return latin1(bytes)
    .replace(/["\\]/g, "\\$&")
    .replace(/[^ -~]/g, (odd) => `\\${String(odd.charCodeAt(0)).padStart(3, "0")}`);
}

/** One character for each byte. */
export function latin1(bytes: Uint8Array): string {
  return Buffer.from(bytes).toString("latin1");
}

/** `@` is the origin, and a name without a final dot lies under it. */
export function nameFrom(word: string, origin: Name): Name {
  if (word === "@") return origin;
  if (isQuoted(word)) throw expected("a name without quotes", word);
  const plain = plainNameFrom(word, origin);
  if (plain !== undefined) return plain;
  if (/[^ -~]/.test(word)) throw expected("a name in ASCII (an international one in its xn-- form)", word);
  const name = nameFromText(word);
  if (word.replace(/\\./g, "_").endsWith(".")) return name;
  if (name.length - 1 + origin.length > MAX_NAME_BYTES) {
    throw new Error(`${shown(word)} is over ${MAX_NAME_BYTES} bytes once the origin is added; shorten it`);
  }
  return Uint8Array.of(...name.subarray(0, -1), ...origin);
}

/** In lower case, with the final dot, and with whatever a master file would misread escaped. */
export function absolute(name: Name): string {
  return name[0] === 0 ? "." : `${nameToText(name).replace(/["();@$]/g, "\\$&")}.`;
}
