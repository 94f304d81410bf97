/** A cache of verified signatures. A zone's denials repeat the same few records, whatever name is asked. */
import { readU32 } from "../wire/bytes.ts";
import type { DnsKey, Signature } from "../wire/dnssec.ts";
import { RecordType } from "../wire/types.ts";
import type { RRset } from "./rrset.ts";

const MAX_REMEMBERED = 4096;
/** Room for an RSA-4096 key and its signature. */
const MAX_BYTES_EACH = 1400;
/** Other records come again only when their answer has left the cache. */
const IN_DENIALS = new Set<number>([RecordType.SOA, RecordType.NSEC, RecordType.NSEC3]);

/** All that a verification depended on. Dates, and trust in the key, are no part of it and are checked anew. */
interface Verification {
  key: Uint8Array;
  /** This includes the set's type. */
  signature: Uint8Array;
  owner: Uint8Array;
  data: Uint8Array;
}

const remembered = new Map<number, Verification>();

export function wasVerified(key: DnsKey, signature: Signature, rrset: RRset): boolean {
  const known = isWorthRemembering(rrset) ? remembered.get(tailOf(signature)) : undefined;
  return (
    known !== undefined &&
    Buffer.compare(known.key, key.data) === 0 &&
    Buffer.compare(known.signature, signature.data) === 0 &&
    Buffer.compare(known.owner, rrset.name) === 0 &&
    Buffer.compare(known.data, rrset.records[0].data) === 0
  );
}

export function noteVerified(key: DnsKey, signature: Signature, rrset: RRset): void {
  if (!isWorthRemembering(rrset)) return;
  const [{ data }] = rrset.records;
  if (key.data.length + signature.data.length + data.length > MAX_BYTES_EACH) return;
  if (remembered.size >= MAX_REMEMBERED) remembered.clear();
  remembered.set(tailOf(signature), { key: key.data, signature: signature.data, owner: rrset.name, data });
}

function isWorthRemembering({ type, records }: RRset): boolean {
  return records.length === 1 && IN_DENIALS.has(type);
}

/** A signature's last bytes are as good as a hash of it. */
function tailOf({ data }: Signature): number {
  return readU32(data, data.length - Uint32Array.BYTES_PER_ELEMENT) | 0;
}
