import { foldByte, MAX_NAME_BYTES } from "../../wire/name.ts";

const SPACE = 0x20;
const DOT = 0x2e;
const BACKSLASH = 0x5c;
const DELETE = 0x7f;
const ESCAPE_BYTES = 4;
/** Each byte in lower case, or zero if it needs an escape. */
const PLAIN = new Uint8Array(256).map((_, byte) =>
  byte > SPACE && byte < DELETE && byte !== DOT && byte !== BACKSLASH ? foldByte(byte) : 0,
);

/** ASCII text to look for in a name. */
export class Needle {
  readonly bytes: Uint8Array;
  readonly characters: number;

  constructor(text: string) {
    this.bytes = new TextEncoder().encode(text);
    this.characters = this.bytes.reduce((characters, byte) => characters | (1 << byte), 0);
  }
}

/**
 * The `host` variable, as bytes that are searched without allocating. Odd bytes are written `\DDD`, and so is a dot
 * inside a label: every dot in the text then ends a label, and no name can pass for another's subdomain.
 */
export class HostText {
  readonly #bytes = Buffer.alloc(ESCAPE_BYTES * MAX_NAME_BYTES);
  #length = 0;
  /** A bit for each character, modulo 32, which rules out most searches unread. */
  #characters = 0;

  /** Takes the sound, uncompressed name at `start`. */
  read(message: Uint8Array, start: number = 0): this {
    const text = this.#bytes;
    let length = 0;
    let characters = 1 << DOT;
    for (let at = start; message[at] !== 0;) {
      for (let left = message[at++]; left > 0; left--) {
        const byte = PLAIN[message[at++]];
        if (byte !== 0) {
          text[length++] = byte;
          characters |= 1 << byte;
        } else {
          length += text.write(`\\${String(message[at - 1]).padStart(3, "0")}`, length, "latin1");
          characters = -1;
        }
      }
      text[length++] = DOT;
    }
    if (length === 0) text[length++] = DOT;
    this.#length = length;
    this.#characters = characters;
    return this;
  }

  get length(): number {
    return this.#length;
  }

  isOneOf(needles: Needle[]): boolean {
    for (let at = 0; at < needles.length; at++) {
      const { bytes } = needles[at];
      if (bytes.length === this.#length && this.#hasAt(0, bytes)) return true;
    }
    return false;
  }

  startsWith({ bytes }: Needle): boolean {
    return bytes.length <= this.#length && this.#hasAt(0, bytes);
  }

  endsWith({ bytes, characters }: Needle): boolean {
    const start = this.#length - bytes.length;
    return (characters & ~this.#characters) === 0 && start >= 0 && this.#hasAt(start, bytes);
  }

  contains({ bytes, characters }: Needle): boolean {
    if ((characters & ~this.#characters) !== 0) return false;
    if (bytes.length === 0) return true;
    const text = this.#bytes;
    const first = bytes[0];
    for (let start = this.#length - bytes.length; start >= 0; start--) {
      if (text[start] === first && this.#hasAt(start, bytes)) return true;
    }
    return false;
  }

  containsOneOfEach(sets: Needle[][]): boolean {
    for (let set = 0; set < sets.length; set++) {
      let at = 0;
      while (at < sets[set].length && !this.contains(sets[set][at])) at++;
      if (at === sets[set].length) return false;
    }
    return true;
  }

  toString(): string {
    return this.#bytes.toString("latin1", 0, this.#length);
  }

  #hasAt(start: number, bytes: Uint8Array): boolean {
    for (let at = 0; at < bytes.length; at++) if (this.#bytes[start + at] !== bytes[at]) return false;
    return true;
  }
}
