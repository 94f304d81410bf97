/** DNSCrypt certificates: reading them from a TXT reply, verifying them, and choosing one. */
import { copyOf, readU16, readU32 } from "../../wire/bytes.ts";
import { locateRecords } from "../../wire/records.ts";
import { RecordType } from "../../wire/types.ts";
import { Construction, type Sodium } from "./sodium.ts";

export interface DnsCryptCertificate {
  construction: Construction;
  resolverKey: Uint8Array;
  clientMagic: Uint8Array;
  serial: number;
  /** Unix seconds, both inclusive. */
  start: number;
  end: number;
  /** The versions and all that is signed, to which a post-quantum key is bound. */
  context: Uint8Array;
}

const enum At {
  Magic = 0,
  Construction = 4,
  Signature = 8,
  ResolverKey = 72,
}

/** Counted from the end of the resolver's key, whose length depends on the construction. */
const enum AfterKey {
  ClientMagic = 0,
  Serial = 8,
  Start = 12,
  End = 16,
  Extensions = 20,
}

const X25519_KEY_BYTES = 32;
const XWING_KEY_BYTES = 1216;
/** `PQD`, its version, the construction, the KDF, the cipher, and the lengths of the key and the ciphertext. */
const XWING_PROFILE = Buffer.from("505144010003010104c00460", "hex");
const MAGIC = readU32(Buffer.from("DNSC"), 0);
/** Servers offer a handful, and each costs a signature check. */
const MAX_CERTIFICATES = 32;

/** The certificates in a reply that are well formed, of a known kind, and signed by the provider. */
export function readCertificates(sodium: Sodium, reply: Uint8Array, providerKey: Uint8Array): DnsCryptCertificate[] {
  return locateRecords(reply)
    .filter(({ section, type }) => section === "answers" && type === RecordType.TXT)
    .slice(0, MAX_CERTIFICATES)
    .flatMap(({ dataAt, end }) => verify(sodium, joinStrings(reply.subarray(dataAt, end)), providerKey) ?? []);
}

function joinStrings(data: Uint8Array): Uint8Array {
  const strings: Uint8Array[] = [];
  for (let at = 0; at < data.length; at += data[at] + 1) strings.push(data.subarray(at + 1, at + 1 + data[at]));
  return Buffer.concat(strings);
}

function verify(sodium: Sodium, bytes: Uint8Array, providerKey: Uint8Array): DnsCryptCertificate | undefined {
  const construction = readU16(bytes, At.Construction);
  const isPostQuantum = construction === Construction.XWing;
  const keyEnd = At.ResolverKey + (isPostQuantum ? XWING_KEY_BYTES : X25519_KEY_BYTES);
  const fields = bytes.subarray(keyEnd);
  const start = readU32(fields, AfterKey.Start);
  const end = readU32(fields, AfterKey.End);
  if (fields.length < AfterKey.Extensions || readU32(bytes, At.Magic) !== MAGIC) return undefined;
  if (!(construction in Construction) || start >= end) return undefined;
  if (isPostQuantum && !XWING_PROFILE.equals(fields.subarray(AfterKey.Extensions))) return undefined;
  const signature = bytes.subarray(At.Signature, At.ResolverKey);
  if (!sodium.crypto_sign_verify_detached(signature, bytes.subarray(At.ResolverKey), providerKey)) return undefined;
  return {
    construction,
    resolverKey: copyOf(bytes, At.ResolverKey, keyEnd),
    clientMagic: copyOf(fields, AfterKey.ClientMagic, AfterKey.Serial),
    serial: readU32(fields, AfterKey.Serial),
    start,
    end,
    context: Buffer.concat([bytes.subarray(At.Construction, At.Signature), bytes.subarray(At.ResolverKey)]),
  };
}

export function covers({ start, end }: DnsCryptCertificate, unixMs: number): boolean {
  return unixMs >= start * 1000 && unixMs < (end + 1) * 1000;
}

/** The highest serial first, then the newest construction, then the last offered. */
export function newestFirst(certificates: DnsCryptCertificate[]): DnsCryptCertificate[] {
  return certificates.toSorted((a, b) => a.serial - b.serial || a.construction - b.construction).toReversed();
}

export function outOfDateError({ start, end }: DnsCryptCertificate, unixMs: number): Error {
  const [now, from, to] = [unixMs, start * 1000, end * 1000].map((time) => new Date(time).toISOString());
  return new Error(
    `no certificate is valid now, so the system clock is probably wrong: it says ${now}, ` +
      `and the newest certificate runs from ${from} to ${to}`,
  );
}
