/** RFC 5011: what a zone's signed key set says about the keys to trust in future. */
import { copyOf, writeU16 } from "../wire/bytes.ts";
import { type DelegationSigner, type DnsKey, Dnskey, KeyFlag, readKey, type Signature } from "../wire/dnssec.ts";
import type { Message } from "../wire/message.ts";
import type { Name } from "../wire/name.ts";
import { RecordType } from "../wire/types.ts";
import { DigestType, isDigestOf, supportsAlgorithm } from "./algorithms.ts";
import { type Anchor, signerOf } from "./anchors.ts";
import { Bogus } from "./failures.ts";
import { findRRset, groupRecords, type RRset } from "./rrset.ts";
import { type VerifyContext, verifyRRset } from "./signatures.ts";

const DAY_SECONDS = 86_400;
/** §2.4.1. */
const HOLD_DOWN_SECONDS = 30 * DAY_SECONDS;
/** §2.3. */
export const MIN_REFRESH_SECONDS = 3600;
const MAX_REFRESH_SECONDS = 15 * DAY_SECONDS;
/** Keys that a zone may add, and as many revoked ones that are remembered besides those stated. §2.4.3 asks for five. */
const MAX_LEARNED_KEYS = 16;

export interface PendingKey {
  key: DnsKey;
  /** When its hold-down ends, by `Clock.seconds()`. The date plays no part, so a wrong one cannot shorten it. */
  dueAt: number;
  /** The trusted keys that had signed the set in which it was first seen. */
  vouchers: DnsKey[];
}

/** What has been learned about one anchor's zone. Keys are held as they were before any revocation. */
export interface TrustPoint {
  /** The anchor as it was stated when this was learned. */
  stated: DelegationSigner[];
  pending: PendingKey[];
  trusted: DnsKey[];
  revoked: DnsKey[];
}

export interface Observation {
  point: TrustPoint;
  /** In how many seconds to look again. None if no trusted key had signed the set: then only revocations counted. */
  refreshSeconds: number | undefined;
}

/** What was learned holds while the anchor has a key in common with it. A revocation always holds. */
export function pointFor({ name, signers }: Anchor, known: TrustPoint | undefined): TrustPoint {
  const isKnown = (signer: DelegationSigner): boolean =>
    known !== undefined &&
    (known.stated.some(({ digest }) => Buffer.compare(digest, signer.digest) === 0) ||
      known.trusted.some((key) => isDigestOf(signer, name, key)));
  if (known !== undefined && signers.some(isKnown)) return { ...known, stated: signers };
  return { stated: signers, pending: [], trusted: [], revoked: known?.revoked ?? [] };
}

/** The stated keys and the learned ones, less those revoked. */
export function signersOf(zone: Name, { stated, trusted, revoked }: TrustPoint): DelegationSigner[] {
  const learned = trusted.filter((key) => !stated.some((signer) => isDigestOf(signer, zone, key)));
  // Beside a better digest, stated keys that have only SHA-1 would be ignored (RFC 4509 §3).
  const isSha1 = stated.every(({ digestType }) => digestType === DigestType.Sha1);
  const all = [...stated, ...learned.map((key) => signerOf(zone, key, isSha1 ? DigestType.Sha1 : DigestType.Sha256))];
  return all.filter((signer) => !revoked.some((key) => isDigestOf(signer, zone, key)));
}

/** Takes in a reply to `zone DNSKEY`. `now` is by `Clock.seconds()`. */
export function observe(
  zone: Name,
  before: TrustPoint,
  reply: Message,
  checks: VerifyContext,
  now: number,
): Observation {
  const rrset = findRRset(groupRecords(reply.answers), zone, RecordType.DNSKEY);
  if (rrset === undefined) return { point: before, refreshSeconds: undefined };
  const published = rrset.records
    .flatMap(({ data }) => readKey(data.slice()) ?? [])
    .filter(({ flags, algorithm }) => flags & KeyFlag.Zone && supportsAlgorithm(algorithm, checks.allowSha1));
  const point = withRevocations(zone, before, published, (key) => signatureBy(key, rrset, checks) !== undefined);

  const signers = signersOf(zone, point);
  const isTrusted = (key: DnsKey): boolean => signers.some((signer) => isDigestOf(signer, zone, key));
  const current = published.filter(({ flags }) => !(flags & KeyFlag.Revoked));
  const vouchers = current.filter(isTrusted).filter((key) => signatureBy(key, rrset, checks) !== undefined);
  const signature = vouchers.length > 0 ? signatureBy(vouchers[0], rrset, checks) : undefined;
  if (signature === undefined) return { point, refreshSeconds: undefined };

  const { originalTtl } = signature;
  const dueAt = now + Math.max(HOLD_DOWN_SECONDS, originalTtl);
  const candidates = current.filter(
    (key, index) =>
      key.flags & KeyFlag.SecureEntryPoint &&
      !isTrusted(key) &&
      !includes([...point.revoked, ...current.slice(0, index)], key),
  );
  // A pending key that has left the set starts over if it returns (§4, KeyRem).
  const waiting = point.pending.filter(({ key }) => includes(candidates, key));
  const fresh = candidates.filter((key) => !waiting.some((each) => isSameKey(each.key, key)));
  const room = Math.max(0, MAX_LEARNED_KEYS - point.trusted.length);
  const pending = [...waiting, ...fresh.map((key) => ({ key, dueAt, vouchers }))].slice(0, room);
  const accepted = pending.filter((each) => each.dueAt <= now).map(({ key }) => key);
  const halfValidity = Math.min(originalTtl, checks.dates.secondsLeft(signature)) / 2;
  return {
    point: { ...point, pending: pending.filter((each) => each.dueAt > now), trusted: [...point.trusted, ...accepted] },
    refreshSeconds: Math.max(MIN_REFRESH_SECONDS, Math.min(MAX_REFRESH_SECONDS, halfValidity)),
  };
}

/** Only the key itself can revoke it, and it needs no other's signature to do so (§2.1). */
function withRevocations(
  zone: Name,
  point: TrustPoint,
  published: DnsKey[],
  hasSigned: (key: DnsKey) => boolean,
): TrustPoint {
  const signers = signersOf(zone, point);
  const revoked = [...point.revoked];
  for (const marked of published.filter(({ flags }) => flags & KeyFlag.Revoked)) {
    const key = beforeRevocation(marked);
    const isTracked =
      signers.some((signer) => isDigestOf(signer, zone, key)) || point.pending.some((each) => isSameKey(each.key, key));
    if (isTracked && !includes(revoked, key) && hasSigned(marked)) revoked.push(key);
  }
  const stands = (key: DnsKey): boolean => !includes(revoked, key);
  const isStated = (key: DnsKey): boolean => point.stated.some((signer) => isDigestOf(signer, zone, key));
  return {
    stated: point.stated,
    // §2.2: a hold-down starts over once all the keys that began it are revoked.
    pending: point.pending.filter(({ key, vouchers }) => stands(key) && vouchers.some(stands)),
    trusted: point.trusted.filter(stands),
    revoked: revoked.filter((key, index) => isStated(key) || index >= revoked.length - MAX_LEARNED_KEYS),
  };
}

function signatureBy(key: DnsKey, rrset: RRset, checks: VerifyContext): Signature | undefined {
  try {
    return verifyRRset(rrset, { name: rrset.name, keys: [key] }, checks);
  } catch (error) {
    if (error instanceof Bogus) return undefined;
    throw error;
  }
}

/** The flag is part of a key's tag and digest. */
function beforeRevocation(key: DnsKey): DnsKey {
  const data = Uint8Array.from(key.data);
  writeU16(data, Dnskey.Flags, key.flags & ~KeyFlag.Revoked);
  return readKey(data) ?? key;
}

/** Whatever their flags, so that a revoked key cannot return under others. */
function isSameKey(a: DnsKey, b: DnsKey): boolean {
  return Buffer.compare(copyOf(a.data, Dnskey.Algorithm), copyOf(b.data, Dnskey.Algorithm)) === 0;
}

export function includes(keys: DnsKey[], key: DnsKey): boolean {
  return keys.some((each) => isSameKey(each, key));
}
