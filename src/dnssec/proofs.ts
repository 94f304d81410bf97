/** From a reply's NSEC and NSEC3 records to what they show. */
import { parentOf } from "../wire/ancestry.ts";
import { type Nsec, type Nsec3, readNsec, readNsec3 } from "../wire/dnssec.ts";
import { ErrorCode, type ExtendedError } from "../wire/edns.ts";
import { type Name, sameName } from "../wire/name.ts";
import { MAX_TTL } from "../wire/records.ts";
import { RecordType } from "../wire/types.ts";
import type { Existence } from "./existence.ts";
import { Bogus, bogusZone, zoneError } from "./failures.ts";
import { NsecExistence } from "./nsec.ts";
import { MAX_ITERATIONS, Nsec3Existence } from "./nsec3.ts";
import type { RRset } from "./rrset.ts";
import { type VerifyContext, verifyRRset, wildcardParent, type TrustedKeys } from "./signatures.ts";

/** From one zone. A denial takes three at most, and each wildcard among the aliases before it one more. */
const MAX_PROOF_RECORDS = 16;

export interface VerifiedProofs {
  rrsets: RRset[];
  ttl: number;
  existence: Existence;
  /** Present if the records are sound but too costly to use. What they would prove is then insecure. */
  tooCostly?: ExtendedError;
}

export function isProof({ type, records }: RRset): boolean {
  return (type === RecordType.NSEC || type === RecordType.NSEC3) && records.length > 0;
}

export function proofsSignedBy(zone: Name, authorities: RRset[]): RRset[] {
  return authorities.filter((rrset) => isProof(rrset) && rrset.signatures.some(({ signer }) => sameName(signer, zone)));
}

/** Verifies those of `authorities` that the zone has signed. Throws `Bogus`. */
export function verifyProofs(authorities: RRset[], zone: TrustedKeys, checks: VerifyContext): VerifiedProofs {
  const candidates = proofsSignedBy(zone.name, authorities);
  if (candidates.reduce((sum, { records }) => sum + records.length, 0) > MAX_PROOF_RECORDS)
    throw bogusZone(zone.name, "the reply has too many NSEC or NSEC3 records");
  // A wildcard's own NSEC record, under another name, proves nothing about that name.
  const rrsets = candidates.filter((rrset) => wildcardParent(rrset, verifyRRset(rrset, zone, checks)) === undefined);
  const ttl = rrsets.reduce((least, rrset) => Math.min(least, rrset.ttl), MAX_TTL);

  const { plain, hashed } = readProofs(rrsets, zone.name);
  if (plain.length > 0 || hashed.length === 0) return { rrsets, ttl, existence: new NsecExistence(plain) };

  const affordable = hashed.filter(({ iterations }) => iterations <= MAX_ITERATIONS);
  if (affordable.length > 0)
    return { rrsets, ttl, existence: new Nsec3Existence(zone.name, affordable, checks.budget) };
  const cause = `${hashed[0].iterations} NSEC3 iterations are over the limit of ${MAX_ITERATIONS}`;
  const tooCostly = zoneError(ErrorCode.UnsupportedNsec3Iterations, zone.name, cause);
  return { rrsets, ttl, existence: new NsecExistence([]), tooCostly };
}

/** Those that are malformed, or out of place, are left out. */
function readProofs(rrsets: RRset[], zone: Name): { plain: Nsec[]; hashed: Nsec3[] } {
  const plain: Nsec[] = [];
  const hashed: Nsec3[] = [];
  for (const { name, type, records } of rrsets) {
    for (const { data } of records) {
      const nsec = type === RecordType.NSEC ? readNsec(name, data) : undefined;
      const nsec3 = type === RecordType.NSEC3 && sameName(parentOf(name), zone) ? readNsec3(name, data) : undefined;
      if (nsec !== undefined) plain.push(nsec);
      if (nsec3 !== undefined) hashed.push(nsec3);
    }
  }
  return { plain, hashed };
}

export function unproven(zone: Name, { rrsets }: VerifiedProofs, claim: string): Bogus {
  if (rrsets.length > 0) return bogusZone(zone, `the NSEC or NSEC3 records do not prove that ${claim}`);
  return bogusZone(zone, `no signed NSEC or NSEC3 record proves that ${claim}`, ErrorCode.NsecMissing);
}
