/** One step down the chain of trust: a name's DS records in the parent, and then that zone's keys (RFC 4035 §5.2). */
import { isBelow } from "../wire/ancestry.ts";
import {
  type DelegationSigner,
  type DnsKey,
  KeyFlag,
  readDelegationSigner,
  readKey,
  readNsec3,
} from "../wire/dnssec.ts";
import { ErrorCode } from "../wire/edns.ts";
import type { Message } from "../wire/message.ts";
import { type Name, nameToText } from "../wire/name.ts";
import { RecordType } from "../wire/types.ts";
import { DigestType, isDigestOf, supportsAlgorithm, supportsDigest } from "./algorithms.ts";
import { Cut, cutUnderWildcard, cutWithoutDs } from "./denial.ts";
import { bogusZone, UnprovenCut, zoneError } from "./failures.ts";
import type { InsecureZone, LinkWithTtl, NoCut, SecureZone } from "./link.ts";
import { unproven, verifyProofs } from "./proofs.ts";
import { findRRset, groupRecords, type RRset } from "./rrset.ts";
import { type VerifyContext, verifyRRset, wildcardParent, type TrustedKeys } from "./signatures.ts";

/** How many keys may match a DS record's tag but not its digest. */
const MAX_DIGEST_FAILURES = 4;
/** A zone in the middle of changing both its algorithm and its provider has about eight. */
const MAX_ZONE_KEYS = 64;

/** The parent has DS records whose algorithm and digest we support. */
export interface SignedCut {
  kind: "signed cut";
  signers: DelegationSigner[];
}

export type Delegation = SignedCut | InsecureZone | NoCut;

/** Reads the reply to `name DS`, which only the zone above can have signed. Throws `Bogus`. */
export function readDelegation(
  reply: Message,
  name: Name,
  parent: TrustedKeys,
  checks: VerifyContext,
): LinkWithTtl<Delegation> {
  const answers = groupRecords(reply.answers);
  const ds = findRRset(answers, name, RecordType.DS);
  if (ds !== undefined) {
    verifyUnexpanded(ds, parent, checks);
    const signers = ds.records.flatMap(({ data }) => readDelegationSigner(data) ?? []);
    return { link: cutWith(signers, name, checks.allowSha1), ttl: ds.ttl };
  }
  const alias =
    answers.find((each) => each.type === RecordType.DNAME && each.records.length > 0 && isBelow(name, each.name)) ??
    findRRset(answers, name, RecordType.CNAME);
  // An alias is not a zone cut. But an attacker could replay a wildcard alias to hide one, so that needs a proof.
  const wildcard = alias && wildcardParent(alias, verifyRRset(alias, parent, checks));
  if (alias !== undefined && wildcard === undefined) return { link: { kind: "no cut" }, ttl: alias.ttl };
  const proofs = verifyProofs(groupRecords(reply.authorities), parent, checks);
  const { existence, ttl, tooCostly } = proofs;
  if (tooCostly !== undefined) return { link: { kind: "insecure", reason: tooCostly }, ttl };
  const cut = wildcard === undefined ? cutWithoutDs(existence, name) : cutUnderWildcard(existence, name, wildcard);
  if (cut === Cut.Unproven) {
    const fault = unproven(parent.name, proofs, `${nameToText(name)} has no DS record`);
    throw proofs.rrsets.some(isOptOut) && existence.typesAt(name) === undefined ? new UnprovenCut(fault.reason) : fault;
  }
  return { link: cut === Cut.Unsigned ? { kind: "insecure" } : { kind: "no cut" }, ttl };
}

function isOptOut({ name, type, records }: RRset): boolean {
  return type === RecordType.NSEC3 && records.some(({ data }) => readNsec3(name, data)?.optOut);
}

/** A zone is insecure only if none of its DS records is one that we can follow. */
export function cutWith(all: DelegationSigner[], zone: Name, allowSha1: boolean): SignedCut | InsecureZone {
  const known = all.filter(({ algorithm }) => supportsAlgorithm(algorithm, allowSha1));
  const usable = known.filter(({ digestType }) => supportsDigest(digestType));
  // RFC 4509 §3: SHA-1 is ignored beside anything better.
  const strong = usable.filter(({ digestType }) => digestType !== DigestType.Sha1);
  if (usable.length > 0) return { kind: "signed cut", signers: strong.length > 0 ? strong : usable };
  const [code, cause] =
    known.length > 0
      ? [ErrorCode.UnsupportedDsDigest, `DS digest type ${known[0].digestType} is not supported`]
      : [ErrorCode.UnsupportedDnskeyAlgorithm, `algorithm ${all.at(0)?.algorithm ?? 0} is not validated`];
  return { kind: "insecure", reason: zoneError(code, zone, cause) };
}

/** Reads the reply to `name DNSKEY`. A key that matches a DS record must have signed the set. Throws `Bogus`. */
export function readZoneKeys(
  reply: Message,
  name: Name,
  cut: SignedCut,
  checks: VerifyContext,
): LinkWithTtl<SecureZone> {
  const rrset = findRRset(groupRecords(reply.answers), name, RecordType.DNSKEY);
  if (rrset === undefined) throw bogusZone(name, "it has no DNSKEY record", ErrorCode.DnskeyMissing);
  if (rrset.records.length > MAX_ZONE_KEYS) throw bogusZone(name, `it has over ${MAX_ZONE_KEYS} keys`);
  const published = rrset.records.flatMap(({ data }) => readKey(data) ?? []);
  const matching = keysMatching(cut.signers, published, name);
  if (!matching.some(isZoneKey))
    throw bogusZone(name, `key ${matching[0].tag} is not a zone key, or is revoked`, ErrorCode.NoZoneKeyBitSet);
  verifyUnexpanded(rrset, { name, keys: matching.filter(isZoneKey) }, checks);
  const keys = published.filter((key) => isZoneKey(key) && supportsAlgorithm(key.algorithm, checks.allowSha1));
  return { link: { kind: "secure", name, keys }, ttl: rrset.ttl };
}

/** Throws `Bogus` if no key matches. */
function keysMatching(signers: DelegationSigner[], keys: DnsKey[], zone: Name): DnsKey[] {
  const matching = new Set<DnsKey>();
  let failures = 0;
  for (const signer of signers) {
    for (const key of keys) {
      if (key.tag !== signer.keyTag || key.algorithm !== signer.algorithm || matching.has(key)) continue;
      if (isDigestOf(signer, zone, key)) matching.add(key);
      else if (++failures > MAX_DIGEST_FAILURES) throw bogusZone(zone, "too many of its keys have the same tag");
    }
  }
  if (matching.size > 0) return [...matching];
  const tags = [...new Set(signers.map(({ keyTag }) => keyTag))].join(" or ");
  throw bogusZone(zone, `no DNSKEY matches the DS record for key ${tags}`, ErrorCode.DnskeyMissing);
}

/** RFC 4034 §2.1.1, RFC 5011 §2.1. */
function isZoneKey({ flags }: DnsKey): boolean {
  return (flags & (KeyFlag.Zone | KeyFlag.Revoked)) === KeyFlag.Zone;
}

function verifyUnexpanded(rrset: RRset, zone: TrustedKeys, checks: VerifyContext): void {
  if (wildcardParent(rrset, verifyRRset(rrset, zone, checks)) !== undefined)
    throw bogusZone(zone.name, `${rrset.label} comes from a wildcard`);
}
