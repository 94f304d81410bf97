/** One verified NSEC or NSEC3 record, kept to answer for other names than the one that brought it. */
import { isWithin, parentOf } from "../../wire/ancestry.ts";
import { type Nsec, type Nsec3, NSEC3_HASH_BYTES, readNsec, readNsec3 } from "../../wire/dnssec.ts";
import type { ResourceRecord } from "../../wire/message.ts";
import { type Name, sameName } from "../../wire/name.ts";
import { RecordType } from "../../wire/types.ts";
import { MAX_ITERATIONS } from "../nsec3.ts";
import type { RRset } from "../rrset.ts";

/** The limit on a record's data and signatures together. Two RSA-4096 signatures fit. */
const MAX_BYTES = 1536;
/** A range is not used at the end of its life, so that prefetching reaches the upstream and renews it. */
const USABLE_SHARE = 0.9;
/** Two neighbours in a real chain never share so much of their hashes. */
const NARROW_HASH_PREFIX_BYTES = NSEC3_HASH_BYTES / 2;

/** In seconds, by `Clock.seconds()`. */
export interface Lifetime {
  usableUntil: number;
  expiresAt: number;
}

export interface SignedRecord extends Lifetime {
  /** The record, and then its signatures. */
  records: ResourceRecord[];
}

export interface Range extends SignedRecord {
  /** Names for NSEC, and hashes for NSEC3. */
  start: Uint8Array;
  end: Uint8Array;
  nsec: Nsec | undefined;
  nsec3: Nsec3 | undefined;
}

export function lifetimeOf(ttl: number, now: number): Lifetime {
  return { usableUntil: now + Math.floor(ttl * USABLE_SHARE), expiresAt: now + ttl };
}

/** None unless the set is one record of a size worth keeping. */
export function signedOf({ records, signatureRecords }: RRset, lifetime: Lifetime): SignedRecord | undefined {
  const all = [...records, ...signatureRecords];
  const bytes = all.reduce((sum, { data }) => sum + data.length, 0);
  return records.length === 1 && bytes <= MAX_BYTES ? { records: all, ...lifetime } : undefined;
}

/** None if the record could answer for no other name. */
export function rangeOf(rrset: RRset, zone: Name, lifetime: Lifetime): Range | undefined {
  const signed = signedOf(rrset, lifetime);
  if (signed === undefined) return undefined;
  const [{ data }] = rrset.records;
  if (rrset.type === RecordType.NSEC) {
    const nsec = readNsec(rrset.name, data);
    if (nsec === undefined || !isWithin(nsec.next, zone) || isMadeOnDemand(nsec)) return undefined;
    return { ...signed, start: nsec.owner, end: nsec.next, nsec, nsec3: undefined };
  }
  const nsec3 = sameName(parentOf(rrset.name), zone) ? readNsec3(rrset.name, data) : undefined;
  if (nsec3 === undefined || nsec3.optOut || nsec3.iterations > MAX_ITERATIONS || isNarrow(nsec3)) return undefined;
  return { ...signed, start: nsec3.hash, end: nsec3.nextHash, nsec: undefined, nsec3 };
}

/** The next name is the asked one with a zero byte added (RFC 4470 §4, RFC 9824 §3). Its types may be made up too. */
function isMadeOnDemand({ next }: Nsec): boolean {
  return next[0] > 0 && next[next[0]] === 0;
}

/**
 * Whether an NSEC3 record was made on demand (RFC 7129 Appendix B). A zone's only record, leading to itself, is not.
 */
function isNarrow({ hash, nextHash }: Nsec3): boolean {
  return hash.findIndex((byte, at) => byte !== nextHash[at]) >= NARROW_HASH_PREFIX_BYTES;
}
