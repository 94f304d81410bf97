/** The kinds of field in record data. Each goes both ways: from words to bytes, and from bytes to text. */
import { isIP } from "node:net";
import {
  addressFromBytes,
  addressToBytes,
  formatAddress,
  IPV4_BYTES,
  IPV6_BYTES,
  isIPv4,
  parseAddress,
} from "../address.ts";
import { copyOf, joined, MalformedMessage, numberBytes } from "../bytes.ts";
import { type Name, skipPlainName } from "../name.ts";
import { MAX_STRING_BYTES, stringsData } from "../rdata.ts";
import { absolute, bytesFrom, expected, latin1, nameFrom, numberFrom, quoted, secondsFrom } from "./words.ts";

export interface TextField {
  /** Removes its own words from the front of `words`. */
  parse: (words: string[], origin: Name) => Uint8Array;
  /** Throws `MalformedMessage` for bytes that `parse` could not have made. */
  print: (data: DataReader) => string;
  /** The size of a number. */
  bytes?: number;
}

/** Thrown by `print` for data that is sound, but of a version or a kind that only the generic form can show. */
export class NoTextForm extends Error {}

const MAX_U32 = 0xffff_ffff;

export class DataReader {
  constructor(public rest: Uint8Array) {}

  take(count: number = this.rest.length): Uint8Array {
    demand(count >= 0 && count <= this.rest.length);
    const taken = this.rest.subarray(0, count);
    this.rest = this.rest.subarray(count);
    return taken;
  }

  number(bytes: number): number {
    return this.take(bytes).reduce((value, byte) => value * 256 + byte, 0);
  }

  /** Bytes that follow their own length. */
  counted(lengthBytes: number = 1): Uint8Array {
    return this.take(this.number(lengthBytes));
  }

  /** Reads one item or more, to the end of the data. */
  repeat<Item>(read: (data: DataReader) => Item): Item[] {
    const items = [read(this)];
    while (this.rest.length > 0) items.push(read(this));
    return items;
  }
}

export function demand(sound: boolean): void {
  if (!sound) throw new MalformedMessage("the data does not fit its type");
}

export function countedBytes(bytes: Uint8Array): Uint8Array {
  if (bytes.length > MAX_STRING_BYTES) throw new Error(`it is over ${MAX_STRING_BYTES} bytes; shorten it`);
  return joined([Uint8Array.of(bytes.length), bytes]);
}

export function next(words: string[]): string {
  const word = words.shift();
  if (word === undefined) throw new Error("it is missing");
  return word;
}

function remaining(words: string[]): string[] {
  return [next(words), ...words.splice(0)];
}

function unsigned(bytes: number): TextField {
  return {
    parse: (words) => numberBytes(numberFrom(next(words), 256 ** bytes - 1), bytes),
    print: (data) => String(data.number(bytes)),
    bytes,
  };
}

export const u8 = unsigned(1);
export const u16 = unsigned(2);
export const u32 = unsigned(4);
export const time: TextField = { ...u32, parse: (words) => numberBytes(secondsFrom(next(words), MAX_U32), 4) };

/** A number that may be written by its name, in any letter case. It is printed as a number. */
export function mnemonic(bytes: number, numbers: Record<string, number>): TextField {
  const plain = unsigned(bytes);
  const known = new Map(Object.entries(numbers));
  return {
    ...plain,
    parse(words, origin) {
      const word = next(words);
      if (/^\d/.test(word)) return plain.parse([word], origin);
      const number = known.get(word.toUpperCase());
      if (number === undefined) throw expected(`a number or one of ${[...known.keys()].join(", ")}`, word);
      return numberBytes(number, bytes);
    },
  };
}

function addressBytes(word: string, family: 4 | 6): Uint8Array {
  const address = isIP(word) === family && !word.includes("%") ? parseAddress(word) : undefined;
  if (address === undefined) throw expected(`an IPv${family} address`, word);
  return addressToBytes(address);
}

export const ipv4: TextField = {
  parse: (words) => copyOf(addressBytes(next(words), 4), IPV6_BYTES - IPV4_BYTES),
  print: (data) => data.take(IPV4_BYTES).join("."),
};

export const ipv6: TextField = {
  parse: (words) => addressBytes(next(words), 6),
  print(data) {
    const address = addressFromBytes(data.take(IPV6_BYTES));
    return (isIPv4(address) ? "::ffff:" : "") + formatAddress(address);
  },
};

/** A message may have it compressed, though it should not (RFC 3597 §4), and it is signed in lower case. */
export const name: TextField = {
  parse: (words, origin) => nameFrom(next(words), origin),
  print: (data) => absolute(data.take(skipPlainName(data.rest, 0, data.rest.length))),
};

/** A name in one of RFC 1035's types, which alone may be compressed. */
export const compressibleName: TextField = { ...name };

/** A name that is never compressed, and is signed as it is written. */
export const literalName: TextField = { ...name };

/** A last field that may be left out. */
export function optional(field: TextField): TextField {
  return {
    parse: (words, origin) => (words.length > 0 ? field.parse(words, origin) : new Uint8Array()),
    print: (data) => (data.rest.length > 0 ? field.print(data) : ""),
  };
}

/** A last field that comes any number of times. */
export function repeated(field: TextField): TextField {
  return optional({
    parse: (words, origin) => Buffer.concat(words.splice(0).map((word) => field.parse([word], origin))),
    print: (data) => data.repeat(field.print).join(" "),
  });
}

export const string: TextField = {
  parse: (words) => countedBytes(bytesFrom(next(words))),
  print: (data) => quoted(data.counted()),
};

/** A string that is too long, such as a DKIM key, is split. */
export const strings: TextField = {
  parse: (words) => stringsData(remaining(words).map(bytesFrom)),
  print: (data) => data.repeat(string.print).join(" "),
};

/** A string that has no length byte, since it ends the data. */
export const lastString: TextField = {
  parse: (words) => bytesFrom(next(words)),
  print: (data) => quoted(data.take()),
};

const CAA_TAG = /^[a-z\d]+$/i; // RFC 8659 §4.1

export const tag: TextField = {
  parse(words) {
    const word = next(words);
    if (!CAA_TAG.test(word)) throw expected("letters and digits, such as issue", word);
    return countedBytes(Buffer.from(word));
  },
  print(data) {
    const word = latin1(data.counted());
    demand(CAA_TAG.test(word));
    return word;
  },
};

/** Bytes to the end of the data, which blanks may break up. */
function encoded(what: string, decode: (text: string) => Uint8Array, encode: (bytes: Uint8Array) => string): TextField {
  return {
    parse(words) {
      const text = remaining(words).join("");
      try {
        return decode(text);
      } catch {
        throw expected(what, text);
      }
    },
    print(data) {
      demand(data.rest.length > 0);
      return encode(data.take());
    },
  };
}

export const hex = encoded(
  "pairs of hex digits",
  (text) => Uint8Array.fromHex(text),
  (bytes) => bytes.toHex(),
);
export const base64 = encoded(
  "base64",
  (text) => Uint8Array.fromBase64(text),
  (bytes) => bytes.toBase64(),
);

/** The number of a hash function, then a hash. `sizes` has the length that each known function gives. */
export function digest(kindField: TextField, sizes: Record<number, number>): TextField {
  return {
    parse(words, origin) {
      const kind = kindField.parse(words, origin);
      const hash = hex.parse(words, origin);
      const size = sizes[kind[0]] ?? hash.length;
      if (hash.length !== size) throw new Error(`type ${kind[0]} takes ${2 * size} hex digits, not ${2 * hash.length}`);
      return Buffer.concat([kind, hash]);
    },
    print(data) {
      const kind = data.number(1);
      demand(data.rest.length === (sizes[kind] ?? data.rest.length));
      return `${kind} ${hex.print(data)}`;
    },
  };
}
