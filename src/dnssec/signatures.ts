/** Whether a zone's keys have signed a record set (RFC 4035 §5.3). */
import { ancestorOf, isWildcard, isWithin, labelCount, wildcardOf } from "../wire/ancestry.ts";
import { copyOf } from "../wire/bytes.ts";
import { type DnsKey, Rrsig, type Signature } from "../wire/dnssec.ts";
import { ErrorCode, type ExtendedError } from "../wire/edns.ts";
import { type Name, nameToText, ROOT, sameName } from "../wire/name.ts";
import { verifies } from "./algorithms.ts";
import type { Budget } from "./budget.ts";
import { dateOf, type SignatureDates } from "./dates.ts";
import { Bogus, bogusZone, zoneError } from "./failures.ts";
import { type RRset, signedBytes } from "./rrset.ts";
import { noteVerified, wasVerified } from "./verified.ts";
import type { Watcher } from "./watcher.ts";

/** Pairs of a signature and a key with its tag. Colliding tags could otherwise make thousands (CVE-2023-50387). */
const MAX_ATTEMPTS = 8;

/** A zone, and the keys that are trusted to sign for it. */
export interface TrustedKeys {
  name: Name;
  keys: DnsKey[];
}

export interface VerifyContext {
  budget: Budget;
  dates: SignatureDates;
  allowSha1: boolean;
  watcher?: Watcher;
}

/** Gives the signature that holds, and limits the set's TTL by it. One is enough (RFC 6840 §5.4). Throws `Bogus`. */
export function verifyRRset(rrset: RRset, zone: TrustedKeys, { budget, dates, watcher }: VerifyContext): Signature {
  const isRoot = sameName(zone.name, ROOT);
  let attempts = 0;
  let fault: ExtendedError | undefined;
  for (const signature of rrset.signatures) {
    if (!couldCover(signature, rrset, zone.name)) continue;
    for (const key of zone.keys) {
      if (key.tag !== signature.keyTag || key.algorithm !== signature.algorithm) continue;
      if (++attempts > MAX_ATTEMPTS) throw bogusZone(zone.name, `${rrset.label} has too many failing signatures`);
      const isCurrent = dates.secondsLeft(signature) >= 0 && !dates.isEarly(signature);
      if (!isCurrent && !dates.areIgnored && !(isRoot && dates.isClockUntested)) {
        fault ??= dateFault(signature, rrset, dates);
        continue;
      }
      budget.spendVerification();
      if (!isSignedBy(key, signature, rrset)) {
        budget.spendFailure();
        fault = zoneError(ErrorCode.DnssecBogus, zone.name, `key ${key.tag}'s signature does not match ${rrset.label}`);
        continue;
      }
      if (isRoot) dates.compareWithRoot(signature);
      // Another worker may have found the clock right meanwhile.
      if (!isCurrent && !dates.areIgnored) throw new Bogus(dateFault(signature, rrset, dates));
      rrset.limitTtl(isCurrent ? Math.min(signature.originalTtl, dates.secondsLeft(signature)) : signature.originalTtl);
      watcher?.verified(rrset, signature);
      return signature;
    }
  }
  throw new Bogus(fault ?? unverifiable(rrset, zone.name));
}

/** The parent of the wildcard that a set was made from, if it was (RFC 4035 §5.3.4). */
export function wildcardParent({ name }: RRset, { labels }: Signature): Name | undefined {
  return labels < labelCount(name) - (isWildcard(name) ? 1 : 0) ? ancestorOf(name, labels) : undefined;
}

/** RFC 4035 §5.3.1. */
function couldCover({ signer, labels }: Signature, { name }: RRset, zone: Name): boolean {
  return sameName(signer, zone) && isWithin(name, zone) && labels <= labelCount(name) && labels >= labelCount(zone);
}

export function isSignedBy(key: DnsKey, signature: Signature, rrset: RRset): boolean {
  if (wasVerified(key, signature, rrset)) return true;
  const parent = wildcardParent(rrset, signature);
  const signed = signedBytes(rrset, parent === undefined ? rrset.name : wildcardOf(parent), signature);
  const holds = verifies(key, signed, copyOf(signature.data, Rrsig.Signer + signature.signer.length));
  if (holds) noteVerified(key, signature, rrset);
  return holds;
}

function dateFault(signature: Signature, rrset: RRset, dates: SignatureDates): ExtendedError {
  const { signer, keyTag, inception, expiration } = signature;
  const subject = `key ${keyTag}'s signature of ${rrset.label}`;
  return dates.secondsLeft(signature) < 0
    ? zoneError(ErrorCode.SignatureExpired, signer, `${subject} expired on ${dateOf(expiration)}`)
    : zoneError(ErrorCode.SignatureNotYetValid, signer, `${subject} is not valid until ${dateOf(inception)}`);
}

/** The error when no signature matched any key. */
function unverifiable(rrset: RRset, zone: Name): ExtendedError {
  const signature = rrset.signatures.find((each) => couldCover(each, rrset, zone));
  if (signature !== undefined) {
    const cause = `${rrset.label} is signed by key ${signature.keyTag} (algorithm ${signature.algorithm}), which is not a trusted one`;
    return zoneError(ErrorCode.DnskeyMissing, zone, cause);
  }
  if (rrset.signatures.length === 0) return zoneError(ErrorCode.RrsigsMissing, zone, `${rrset.label} has no signature`);
  const signer = nameToText(rrset.signatures[0].signer);
  return zoneError(ErrorCode.DnssecBogus, zone, `the signature by ${signer} cannot be for ${rrset.label}`);
}
