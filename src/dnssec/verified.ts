/** Signatures that have been found to hold. A zone's denials repeat the same few records, whatever name is asked. */
import { readU32 } from "../wire/bytes.ts";
import type { DnsKey, Signature } from "../wire/dnssec.ts";
import { RecordType } from "../wire/types.ts";
import type { RRset } from "./rrset.ts";

const MAX_REMEMBERED = 4096;
/** Room for an RSA-4096 key and its signature. */
const MAX_BYTES_EACH = 1400;
/** Other records come again only when their answer has left the cache. */
const IN_DENIALS = new Set<number>([RecordType.SOA, RecordType.NSEC, RecordType.NSEC3]);

/** All that each verification depended on. Dates, and trust in the key, are no part of it and are checked anew. */
const remembered = new Map<number, Uint8Array[]>();

export function wasVerified(key: DnsKey, signature: Signature, rrset: RRset): boolean {
  if (!isWorthRemembering(rrset)) return false;
  const known = remembered.get(tailOf(signature));
  return (
    known !== undefined && inputsOf(key, signature, rrset).every((input, at) => Buffer.compare(input, known[at]) === 0)
  );
}

export function noteVerified(key: DnsKey, signature: Signature, rrset: RRset): void {
  if (!isWorthRemembering(rrset)) return;
  const inputs = inputsOf(key, signature, rrset);
  if (inputs.reduce((sum, { length }) => sum + length, 0) > MAX_BYTES_EACH) return;
  if (remembered.size >= MAX_REMEMBERED) remembered.clear();
  remembered.set(tailOf(signature), inputs);
}

function isWorthRemembering({ type, records }: RRset): boolean {
  return records.length === 1 && IN_DENIALS.has(type);
}

/** The signature's data has the set's type. */
function inputsOf(key: DnsKey, signature: Signature, { name, records }: RRset): Uint8Array[] {
  return [key.data, signature.data, name, records[0].data];
}

/** A signature's last bytes are as good as a hash of it. */
function tailOf({ data }: Signature): number {
  return readU32(data, data.length - Uint32Array.BYTES_PER_ELEMENT) | 0;
}
