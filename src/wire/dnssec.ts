/** The data of DNSSEC's records (RFC 4034, RFC 5155). A reader gives `undefined` for data that is malformed. */
import { foldName } from "./ancestry.ts";
import { copyOf, readU16, readU32 } from "./bytes.ts";
import { foldByte, MALFORMED, type Name, skipPlainName } from "./name.ts";

/** Offsets in an RRSIG's data (RFC 4034 §3.1). */
export const enum Rrsig {
  TypeCovered = 0,
  Algorithm = 2,
  Labels = 3,
  OriginalTtl = 4,
  Expiration = 8,
  Inception = 12,
  KeyTag = 16,
  Signer = 18,
}

export interface Signature {
  typeCovered: number;
  algorithm: number;
  labels: number;
  originalTtl: number;
  expiration: number;
  inception: number;
  keyTag: number;
  /** In lower case. */
  signer: Name;
  /** All of the record's data. The signature proper follows the signer. */
  data: Uint8Array;
}

export function readSignature(data: Uint8Array): Signature | undefined {
  const signerEnd = skipPlainName(data, Rrsig.Signer, data.length);
  if (signerEnd === MALFORMED) return undefined;
  return {
    typeCovered: readU16(data, Rrsig.TypeCovered),
    algorithm: data[Rrsig.Algorithm],
    labels: data[Rrsig.Labels],
    originalTtl: readU32(data, Rrsig.OriginalTtl),
    expiration: readU32(data, Rrsig.Expiration),
    inception: readU32(data, Rrsig.Inception),
    keyTag: readU16(data, Rrsig.KeyTag),
    signer: foldName(data, Rrsig.Signer, signerEnd),
    data,
  };
}

/** Offsets in a DNSKEY's data (RFC 4034 §2.1). */
export const enum Dnskey {
  Flags = 0,
  Protocol = 2,
  Algorithm = 3,
  PublicKey = 4,
}

export const enum KeyFlag {
  Zone = 0x0100,
  Revoked = 0x0080,
  SecureEntryPoint = 0x0001,
}

const DNSSEC_PROTOCOL = 3;

export interface DnsKey {
  flags: number;
  algorithm: number;
  tag: number;
  /** All of the record's data. */
  data: Uint8Array;
}

export function readKey(data: Uint8Array): DnsKey | undefined {
  if (data.length <= Dnskey.PublicKey || data[Dnskey.Protocol] !== DNSSEC_PROTOCOL) return undefined;
  return { flags: readU16(data, Dnskey.Flags), algorithm: data[Dnskey.Algorithm], tag: keyTagOf(data), data };
}

/** RFC 4034 Appendix B. */
function keyTagOf(data: Uint8Array): number {
  let sum = 0;
  for (let at = 0; at < data.length; at++) sum += at & 1 ? data[at] : data[at] << 8;
  return (sum + ((sum >>> 16) & 0xffff)) & 0xffff;
}

/** Offsets in a DS record's data (RFC 4034 §5.1). */
const enum Ds {
  KeyTag = 0,
  Algorithm = 2,
  DigestType = 3,
  Digest = 4,
}

export interface DelegationSigner {
  keyTag: number;
  algorithm: number;
  digestType: number;
  digest: Uint8Array;
}

export function readDelegationSigner(data: Uint8Array): DelegationSigner | undefined {
  if (data.length <= Ds.Digest) return undefined;
  const digest = copyOf(data, Ds.Digest);
  return { keyTag: readU16(data, Ds.KeyTag), algorithm: data[Ds.Algorithm], digestType: data[Ds.DigestType], digest };
}

/** The types at a name, in windows of up to 256 (RFC 4034 §4.1.2). */
export type TypeBitmap = Uint8Array;

const WINDOW_HEADER_BYTES = 2;
const MAX_WINDOW_BYTES = 32;

function readTypeBitmap(data: Uint8Array, start: number): TypeBitmap | undefined {
  let at = start;
  while (at + 1 < data.length && data[at + 1] <= MAX_WINDOW_BYTES) at += WINDOW_HEADER_BYTES + data[at + 1];
  return at === data.length ? copyOf(data, start) : undefined;
}

export function hasType(bitmap: TypeBitmap, type: number): boolean {
  const byte = (type & 0xff) >> 3;
  for (let at = 0; at < bitmap.length; at += WINDOW_HEADER_BYTES + bitmap[at + 1]) {
    if (bitmap[at] !== type >> 8) continue;
    return byte < bitmap[at + 1] && (bitmap[at + WINDOW_HEADER_BYTES + byte] & (0x80 >> (type & 7))) !== 0;
  }
  return false;
}

export function typesIn(bitmap: TypeBitmap): number[] {
  const types: number[] = [];
  for (let at = 0; at < bitmap.length; at += WINDOW_HEADER_BYTES + bitmap[at + 1]) {
    for (let bit = 0; bit < 8 * bitmap[at + 1]; bit++)
      if (bitmap[at + WINDOW_HEADER_BYTES + (bit >> 3)] & (0x80 >> (bit & 7))) types.push((bitmap[at] << 8) | bit);
  }
  return types;
}

export interface Nsec {
  owner: Name;
  next: Name;
  types: TypeBitmap;
}

export function readNsec(owner: Name, data: Uint8Array): Nsec | undefined {
  const nextEnd = skipPlainName(data, 0, data.length);
  const types = nextEnd === MALFORMED ? undefined : readTypeBitmap(data, nextEnd);
  return types && { owner, next: foldName(data, 0, nextEnd), types };
}

/** Offsets in an NSEC3's data (RFC 5155 §3.2). */
const enum Nsec3Field {
  HashAlgorithm = 0,
  Flags = 1,
  Iterations = 2,
  SaltLength = 4,
  Salt = 5,
}

const NSEC3_SHA1 = 1;
const OPT_OUT = 1;
export const NSEC3_HASH_BYTES = 20;

export interface Nsec3 {
  /** From the first label of its owner. */
  hash: Uint8Array;
  nextHash: Uint8Array;
  optOut: boolean;
  iterations: number;
  salt: Uint8Array;
  types: TypeBitmap;
}

export type Nsec3Parameters = Pick<Nsec3, "salt" | "iterations">;

/** An NSEC3PARAM's data, which starts as an NSEC3's does. One with a flag is ignored too (RFC 5155 §4.1.2). */
export function readNsec3Parameters(data: Uint8Array): Nsec3Parameters | undefined {
  if (data[Nsec3Field.HashAlgorithm] !== NSEC3_SHA1 || data[Nsec3Field.Flags] !== 0) return undefined;
  if (data.length !== Nsec3Field.Salt + data[Nsec3Field.SaltLength]) return undefined;
  return { iterations: readU16(data, Nsec3Field.Iterations), salt: copyOf(data, Nsec3Field.Salt) };
}

/** One with an unknown hash algorithm or flag is ignored too (RFC 5155 §8.1, §8.2). */
export function readNsec3(owner: Name, data: Uint8Array): Nsec3 | undefined {
  if (data[Nsec3Field.HashAlgorithm] !== NSEC3_SHA1 || data[Nsec3Field.Flags] > OPT_OUT) return undefined;
  const saltEnd = Nsec3Field.Salt + data[Nsec3Field.SaltLength];
  if (data[saltEnd] !== NSEC3_HASH_BYTES) return undefined;
  const nextEnd = saltEnd + 1 + NSEC3_HASH_BYTES;
  const hash = owner[0] * BASE32_BITS === NSEC3_HASH_BYTES * 8 ? fromBase32(owner, 1, 1 + owner[0]) : undefined;
  const types = readTypeBitmap(data, nextEnd);
  if (hash === undefined || types === undefined) return undefined;
  return {
    hash,
    nextHash: copyOf(data, saltEnd + 1, nextEnd),
    optOut: data[Nsec3Field.Flags] === OPT_OUT,
    iterations: readU16(data, Nsec3Field.Iterations),
    salt: copyOf(data, Nsec3Field.Salt, saltEnd),
    types,
  };
}

export const BASE32_BITS = 5;
const BASE32_DIGITS = "0123456789abcdefghijklmnopqrstuv";
/** By character, or -1. */
const DIGIT_VALUES = Int8Array.from({ length: 256 }, (_, byte) =>
  BASE32_DIGITS.indexOf(String.fromCharCode(foldByte(byte))),
);

/** Decodes base32hex without padding (RFC 4648 §7). */
export function fromBase32(text: Uint8Array, start: number = 0, end: number = text.length): Uint8Array | undefined {
  const bytes = new Uint8Array(((end - start) * BASE32_BITS) >> 3);
  for (let at = start, pending = 0, bits = 0, length = 0; at < end; at++) {
    const digit = DIGIT_VALUES[text[at]];
    if (digit < 0) return undefined;
    pending = (pending << BASE32_BITS) | digit;
    bits += BASE32_BITS;
    if (bits >= 8) bytes[length++] = pending >> (bits -= 8);
  }
  return bytes;
}

/** The first label of the NSEC3 record for a hash, with its length. */
export function labelOfHash(hash: Uint8Array): Uint8Array {
  const label = new Uint8Array(1 + (NSEC3_HASH_BYTES * 8) / BASE32_BITS);
  label[0] = label.length - 1;
  for (let at = 1, pending = 0, bits = 0, read = 0; at < label.length; at++) {
    if (bits < BASE32_BITS) {
      pending = (pending << 8) | hash[read++];
      bits += 8;
    }
    label[at] = BASE32_DIGITS.charCodeAt((pending >> (bits -= BASE32_BITS)) & (BASE32_DIGITS.length - 1));
  }
  return label;
}
