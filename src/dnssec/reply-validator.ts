/** Follows a reply from the question through its aliases to the data or the denial, validating each in its zone. */
import { foldName, isBelow, isWithin, parentOf } from "../wire/ancestry.ts";
import { copyOf, MalformedMessage } from "../wire/bytes.ts";
import { ErrorCode, type ExtendedError } from "../wire/edns.ts";
import { Flag, Rcode } from "../wire/header.ts";
import type { Message } from "../wire/message.ts";
import { MAX_NAME_BYTES, type Name, nameToText, readName, sameName } from "../wire/name.ts";
import { RecordClass, RecordType, typeToText } from "../wire/types.ts";
import type { TrustChain } from "./chain.ts";
import { isCompactDenial, Proof, proveNoData, proveNoName, proveWildcardApplies } from "./denial.ts";
import { Bogus, bogusZone, FinalBogus } from "./failures.ts";
import type { SecureZone } from "./link.ts";
import { type VerifiedProofs, proofsSignedBy, unproven, verifyProofs } from "./proofs.ts";
import { findRRset, groupRecords, RRset } from "./rrset.ts";
import { verifyRRset, wildcardParent } from "./signatures.ts";
import type { Validation } from "./validation.ts";

const MAX_ALIASES = 32;

/** What is left of a reply that is not bogus: the validator's public fields. */
export type ValidatedReply = Pick<ReplyValidator, keyof ReplyValidator>;

export class ReplyValidator {
  /** True only if every part of the reply is secure. */
  isSecure = true;
  /** Why a part that is signed could not be checked. */
  reason: ExtendedError | undefined = undefined;
  rcode: Rcode;
  /** Whether a NODATA proof says that the name does not exist. */
  isCompactDenial = false;
  /** The verified records, if it ends in a denial by a secure zone. */
  denial: { zone: Name; soa: RRset; proofs: VerifiedProofs } | undefined = undefined;
  readonly answers: RRset[] = [];
  /** The SOA record and the proofs. */
  readonly authorities = new Set<RRset>();
  readonly #givenAnswers: RRset[];
  readonly #givenAuthorities: RRset[];
  readonly #proofsByZone = new Map<string, VerifiedProofs>();
  readonly #type: number;

  /** Throws `Bogus`. */
  static async of(reply: Message, chain: TrustChain, validation: Validation): Promise<ValidatedReply> {
    const validator = new ReplyValidator(reply, chain, validation);
    let name: Name | undefined = validation.query.key.name;
    for (let aliases = 0; name !== undefined; aliases++) {
      if (aliases > MAX_ALIASES) throw new MalformedMessage("its aliases loop, or are too many");
      name = await validator.#validateName(name);
    }
    return validator;
  }

  private constructor(
    reply: Message,
    private readonly chain: TrustChain,
    private readonly validation: Validation,
  ) {
    this.rcode = reply.flags & Flag.RcodeMask;
    this.#givenAnswers = groupRecords(reply.answers);
    this.#givenAuthorities = groupRecords(reply.authorities);
    this.#type = validation.query.type;
  }

  /** Gives the next name, if this one is an alias. */
  async #validateName(name: Name): Promise<Name | undefined> {
    const dname = this.#dnameAbove(name);
    if (dname !== undefined) return this.#validateDname(dname, name);
    const data = this.#dataAt(name);
    const cname = data.length > 0 ? undefined : findRRset(this.#givenAnswers, name, RecordType.CNAME);
    if (cname !== undefined) {
      await this.#validateRRset(cname);
      return targetOf(cname);
    }
    if (data.length === 0) await this.#validateDenial(name);
    else {
      for (const rrset of data) await this.#validateRRset(rrset);
      this.#expectRcode(Rcode.NoError, name);
    }
    return undefined;
  }

  /** A DNAME above the name's trust anchor is ignored. */
  #dnameAbove(name: Name): RRset | undefined {
    const { anchors } = this.validation;
    return this.#givenAnswers.find(
      (rrset) =>
        rrset.type === RecordType.DNAME &&
        rrset.records.length > 0 &&
        isBelow(name, rrset.name) &&
        anchors.above(rrset.name) === anchors.above(name),
    );
  }

  #dataAt(name: Name): RRset[] {
    const atName = this.#givenAnswers.filter((rrset) => sameName(rrset.name, name));
    if (this.#type !== RecordType.RRSIG)
      return atName.filter(
        ({ type, records }) => records.length > 0 && (type === this.#type || this.#type === RecordType.ANY),
      );
    const signatures = new RRset(name, RecordType.RRSIG);
    signatures.records.push(...atName.flatMap(({ signatureRecords }) => signatureRecords));
    return signatures.records.length > 0 ? [signatures] : [];
  }

  /** The CNAME that comes with a DNAME is not signed, so it is made anew (RFC 6672 §5.3.1). */
  async #validateDname(dname: RRset, name: Name): Promise<Name | undefined> {
    await this.#validateRRset(dname);
    const target = Buffer.concat([copyOf(name, 0, name.length - dname.name.length), targetOf(dname)]);
    if (target.length > MAX_NAME_BYTES) return this.#expectRcode(Rcode.YxDomain, name);
    const cname = new RRset(name, RecordType.CNAME);
    cname.records.push({ name, type: RecordType.CNAME, class: RecordClass.IN, ttl: dname.ttl, data: target });
    this.answers.push(cname);
    if (this.#type !== RecordType.CNAME && this.#type !== RecordType.ANY) return target;
    this.rcode = Rcode.NoError;
    return undefined;
  }

  #expectRcode(rcode: Rcode, name: Name): undefined {
    if (this.rcode === rcode || !this.isSecure) return;
    const text = `the response code ${Rcode[this.rcode].toUpperCase()} contradicts the records of ${nameToText(name)}`;
    throw new Bogus({ code: ErrorCode.DnssecBogus, text });
  }

  async #validateRRset(rrset: RRset): Promise<void> {
    // A DNAME can lead back under itself.
    if (this.answers.includes(rrset) && rrset.type === RecordType.DNAME) return;
    this.answers.push(rrset);
    this.validation.watcher?.reachedData(rrset);
    // Nothing signs a signature (RFC 4035 §2.2), so it must not carry an unproven NXDOMAIN past the checks.
    if (rrset.type === RecordType.RRSIG) {
      this.isSecure = false;
      this.rcode = Rcode.NoError;
      return;
    }
    const zone = await this.#secureZone(authorityNameOf(rrset.name, rrset.type), rrset);
    if (zone === undefined) return;
    await this.validation.paced(() => {
      const parent = wildcardParent(rrset, verifyRRset(rrset, zone, this.validation));
      if (parent === undefined) return;
      const proofs = this.#proofsOf(zone, rrset);
      const proof = proveWildcardApplies(proofs.existence, rrset.name, parent);
      this.#accept(proof, proofs, zone, () => `a wildcard applies to ${nameToText(rrset.name)}`);
    });
  }

  async #validateDenial(name: Name): Promise<void> {
    this.validation.watcher?.reachedDenial(name, this.rcode, this.#givenAuthorities);
    const authorityName = authorityNameOf(name, this.#type);
    const soa = this.#givenAuthorities.find(
      (rrset) => rrset.type === RecordType.SOA && rrset.records.length > 0 && isWithin(authorityName, rrset.name),
    );
    if (soa !== undefined) this.authorities.add(soa);
    // Only the SOA record tells whose denial it is. The proofs may be those of an alias, or of the cut above.
    const zone = await this.#secureZone(authorityName, soa);
    if (zone === undefined) return;
    await this.validation.paced(() => {
      if (soa !== undefined) verifyRRset(soa, zone, this.validation);
      const proofs = this.#proofsOf(zone, soa);
      this.#proveDenial(name, zone, proofs);
      this.denial = soa && { zone: zone.name, soa, proofs };
    });
  }

  #proveDenial(name: Name, zone: SecureZone, proofs: VerifiedProofs): void {
    const { existence } = proofs;
    if (this.rcode === Rcode.YxDomain) throw bogusZone(zone.name, "YXDOMAIN came without a DNAME record");
    const deniesName = this.rcode === Rcode.NxDomain;
    let proof = deniesName ? proveNoName(existence, name) : proveNoData(existence, name, this.#type);
    // Some servers say NXDOMAIN of an empty non-terminal. The proof is signed and the code is not, so the proof wins.
    if (deniesName && proof === Proof.Missing && proveNoData(existence, name, this.#type) === Proof.Complete) {
      this.rcode = Rcode.NoError;
      proof = Proof.Complete;
    }
    const claim = (): string =>
      `${nameToText(name)} ${deniesName ? "does not exist" : `has no ${typeToText(this.#type)} record`}`;
    this.#accept(proof, proofs, zone, claim);
    this.isCompactDenial = this.rcode === Rcode.NoError && isCompactDenial(existence, name);
  }

  /** Also limits the TTL of `dependent` to that of the proofs (RFC 9077 §3). */
  #proofsOf(zone: SecureZone, dependent: RRset | undefined): VerifiedProofs {
    const proofs = this.#proofsByZone.getOrInsertComputed(zone.name.toHex(), () =>
      verifyProofs(this.#givenAuthorities, zone, this.validation),
    );
    for (const rrset of proofs.rrsets) this.authorities.add(rrset);
    dependent?.limitTtl(proofs.ttl);
    return proofs;
  }

  #accept(proof: Proof, proofs: VerifiedProofs, zone: SecureZone, claim: () => string): void {
    if (proof === Proof.Missing && proofs.tooCostly === undefined) throw unproven(zone.name, proofs, claim());
    this.validation.watcher?.proved(proof, proofs);
    this.isSecure &&= proof === Proof.Complete;
    this.reason ??= proofs.tooCostly;
  }

  /** The zone whose keys must have signed the records of `authorityName`, or none if it is provably unsigned. */
  async #secureZone(authorityName: Name, signed: RRset | undefined): Promise<SecureZone | undefined> {
    const { validation } = this;
    const anchor = validation.anchors.above(authorityName);
    const signer = signed && closestSigner(signed, authorityName, anchor?.name);
    const trust = anchor && (await this.chain.trustAt(signer ?? authorityName, { validation, anchor, signer }));
    if (trust?.kind === "secure") return trust;
    if (trust?.kind === "bogus") throw new FinalBogus(trust.reason);
    this.isSecure = false;
    this.reason ??= trust?.reason;
    // A client may have an anchor of its own for this zone.
    if (signer !== undefined)
      for (const rrset of proofsSignedBy(signer, this.#givenAuthorities)) this.authorities.add(rrset);
    return undefined;
  }
}

/** The name whose zone holds a record. A DS record is on the parent's side of its cut. */
export function authorityNameOf(name: Name, type: number): Name {
  return type === RecordType.DS ? parentOf(name) : name;
}

/** The signer's name is not yet verified. It is used only if it lies between the anchor and the records. */
function closestSigner({ signatures }: RRset, authorityName: Name, anchor: Name | undefined): Name | undefined {
  let closest: Name | undefined;
  for (const { signer } of signatures) {
    const isPlausible = isWithin(authorityName, signer) && signer.length >= (anchor?.length ?? 0);
    if (isPlausible && signer.length > (closest?.length ?? 0)) closest = signer;
  }
  return closest;
}

function targetOf({ records: [{ data }] }: RRset): Name {
  return foldName(readName(data, 0));
}
