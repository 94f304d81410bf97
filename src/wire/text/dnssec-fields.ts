/** The fields of DNSSEC's records (RFC 4034, RFC 5155). */
import { numberBytes } from "../bytes.ts";
import { BASE32_BITS, fromBase32, typesIn } from "../dnssec.ts";
import { typeFromText, typeToText } from "../types.ts";
import { countedBytes, demand, digest, type TextField, hex, mnemonic, next, u32 } from "./fields.ts";
import { expected } from "./words.ts";

/** IANA's names (RFC 4034 Appendix A.1), then BIND's where they differ. */
export const algorithm = mnemonic(1, {
  RSAMD5: 1,
  DH: 2,
  DSA: 3,
  RSASHA1: 5,
  "DSA-NSEC3-SHA1": 6,
  "RSASHA1-NSEC3-SHA1": 7,
  RSASHA256: 8,
  RSASHA512: 10,
  "ECC-GOST": 12,
  ECDSAP256SHA256: 13,
  ECDSAP384SHA384: 14,
  ED25519: 15,
  ED448: 16,
  SM2SM3: 17,
  "ECC-GOST12": 23,
  INDIRECT: 252,
  PRIVATEDNS: 253,
  PRIVATEOID: 254,
  NSEC3DSA: 6,
  NSEC3RSASHA1: 7,
  ECCGOST: 12,
});

export const keyProtocol = mnemonic(1, { NONE: 0, TLS: 1, EMAIL: 2, DNSSEC: 3, IPSEC: 4, ALL: 255 }); // RFC 2535 §7.1

const digestType = mnemonic(1, { "SHA-1": 1, "SHA-256": 2, GOST: 3, "SHA-384": 4, SHA1: 1, SHA256: 2, SHA384: 4 });
export const dsDigest = digest(digestType, { 1: 20, 2: 32, 4: 48 });

/** RFC 4398 §2.1. */
export const certificateType = mnemonic(2, {
  PKIX: 1,
  SPKI: 2,
  PGP: 3,
  IPKIX: 4,
  ISPKI: 5,
  IPGP: 6,
  ACPKIX: 7,
  IACPKIX: 8,
  URI: 253,
  OID: 254,
});

export function typeFrom(word: string): number {
  const type = typeFromText(/^\d+$/.test(word) ? `TYPE${word}` : word);
  if (type === undefined) throw expected("a record type, such as A or TYPE65", word);
  return type;
}

export const recordType: TextField = {
  parse: (words) => numberBytes(typeFrom(next(words)), 2),
  print: (data) => typeToText(data.number(2)),
  bytes: 2,
};

const DATE = /^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)$/;

function dateToText(milliseconds: number): string {
  return new Date(milliseconds).toISOString().replace(/\D|000Z/g, "");
}

/** YYYYMMDDHHMMSS in UTC, or seconds since 1970. It wraps in 2106 (RFC 4034 §3.1.5, §3.2). */
export const date: TextField = {
  parse(words, origin) {
    if (!DATE.test(words[0] ?? "")) return u32.parse(words, origin);
    const word = next(words);
    const milliseconds = Date.parse(word.replace(DATE, "$1-$2-$3T$4:$5:$6Z"));
    if (Number.isNaN(milliseconds) || dateToText(milliseconds) !== word) throw expected("a date, YYYYMMDDHHMMSS", word);
    return numberBytes((milliseconds / 1000) >>> 0, 4);
  },
  print: (data) => dateToText(data.number(4) * 1000),
  bytes: 4,
};

/** A bit for each number, the highest bit of a byte first, and no byte after the last that has one. */
export function bitsFor(numbers: number[]): Uint8Array {
  const bits = new Uint8Array(numbers.reduce((bytes, number) => Math.max(bytes, (number >> 3) + 1), 0));
  for (const number of numbers) bits[number >> 3] |= 0x80 >> (number & 7);
  return bits;
}

function bitmapOf(types: number[]): Uint8Array {
  const windows = Map.groupBy(
    types.toSorted((a, b) => a - b),
    (type) => type >> 8,
  );
  return Buffer.concat(
    [...windows].flatMap(([window, members]) => [
      Uint8Array.of(window),
      countedBytes(bitsFor(members.map((type) => type & 0xff))),
    ]),
  );
}

/** RFC 4034 §4.1.2. */
export const typeBitmap: TextField = {
  parse: (words) => bitmapOf(words.splice(0).map(typeFrom)),
  print(data) {
    const bitmap = data.take();
    const types = typesIn(bitmap);
    demand(Buffer.compare(bitmapOf(types), bitmap) === 0);
    return types.map(typeToText).join(" ");
  },
};

const NO_SALT = "-"; // RFC 5155 §3.3

export const salt: TextField = {
  parse(words, origin) {
    const word = next(words);
    return countedBytes(word === NO_SALT ? new Uint8Array() : hex.parse([word], origin));
  },
  print: (data) => data.counted().toHex() || NO_SALT,
};

function toBase32(bytes: Uint8Array): string {
  const digits = Math.ceil((8 * bytes.length) / BASE32_BITS);
  const padding = BigInt(digits * BASE32_BITS - 8 * bytes.length);
  return (BigInt(`0x0${bytes.toHex()}`) << padding).toString(32).padStart(digits, "0");
}

/** In base32hex without padding (RFC 4648 §7). */
export const hashedName: TextField = {
  parse(words) {
    const word = next(words);
    const hash = fromBase32(Buffer.from(word)) ?? new Uint8Array();
    const counted = countedBytes(hash);
    if (hash.length === 0 || toBase32(hash) !== word.toLowerCase()) throw expected("a hash in base32hex", word);
    return counted;
  },
  print(data) {
    const hash = data.counted();
    demand(hash.length > 0);
    return toBase32(hash);
  },
};
