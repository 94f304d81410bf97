/** DNSCrypt certificates: reading them from a TXT reply, verifying them, and choosing one. */
import { copyOf, readU16, readU32 } from "../../wire/bytes.ts";
import { locateRecords } from "../../wire/records.ts";
import { RecordType } from "../../wire/types.ts";
import { Construction, type Sodium } from "./sodium.ts";

export interface Certificate {
  construction: Construction;
  resolverKey: Uint8Array;
  clientMagic: Uint8Array;
  serial: number;
  /** Unix seconds, both inclusive. */
  start: number;
  end: number;
}

const enum At {
  Magic = 0,
  Construction = 4,
  Signature = 8,
  ResolverKey = 72,
  ClientMagic = 104,
  Serial = 112,
  Start = 116,
  End = 120,
  Extensions = 124,
}

const MAGIC = readU32(Buffer.from("DNSC"), 0);
/** Servers offer a handful, and each costs a signature check. */
const MAX_CERTIFICATES = 32;

/** The certificates in a reply that are well formed, of a known kind, and signed by the provider. */
export function readCertificates(sodium: Sodium, reply: Uint8Array, providerKey: Uint8Array): Certificate[] {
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

function verify(sodium: Sodium, bytes: Uint8Array, providerKey: Uint8Array): Certificate | undefined {
  const construction = readU16(bytes, At.Construction);
  const start = readU32(bytes, At.Start);
  const end = readU32(bytes, At.End);
  if (bytes.length < At.Extensions || readU32(bytes, At.Magic) !== MAGIC) return undefined;
  if (!(construction in Construction) || start >= end) return undefined;
  const signature = bytes.subarray(At.Signature, At.ResolverKey);
  if (!sodium.crypto_sign_verify_detached(signature, bytes.subarray(At.ResolverKey), providerKey)) return undefined;
  return {
    construction,
    resolverKey: copyOf(bytes, At.ResolverKey, At.ClientMagic),
    clientMagic: copyOf(bytes, At.ClientMagic, At.Serial),
    serial: readU32(bytes, At.Serial),
    start,
    end,
  };
}

export function covers({ start, end }: Certificate, unixMs: number): boolean {
  return unixMs >= start * 1000 && unixMs < (end + 1) * 1000;
}

/** The highest serial first, then the newest construction, then the last offered. */
export function newestFirst(certificates: Certificate[]): Certificate[] {
  return certificates.toSorted((a, b) => a.serial - b.serial || a.construction - b.construction).toReversed();
}

export function outOfDateError({ start, end }: Certificate, unixMs: number): Error {
  const [now, from, to] = [unixMs, start * 1000, end * 1000].map((time) => new Date(time).toISOString());
  return new Error(
    `no certificate is valid now, so the system clock is probably wrong: it says ${now}, ` +
      `and the newest certificate runs from ${from} to ${to}`,
  );
}
