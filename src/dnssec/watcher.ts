import type { Rcode } from "../wire/header.ts";
import type { Signature } from "../wire/dnssec.ts";
import type { Name } from "../wire/name.ts";
import type { Proof } from "./denial.ts";
import type { TrustLink } from "./link.ts";
import type { VerifiedProofs } from "./proofs.ts";
import type { RRset } from "./rrset.ts";

/** Observes a validation, for `resolver query --chain`. The server passes none. */
export interface Watcher {
  /** An alias or the data is about to be validated. */
  reachedData(rrset: RRset): void;
  /** The reply has nothing for this name, and the denial is about to be validated. */
  reachedDenial(name: Name, rcode: Rcode, authorities: RRset[]): void;
  /** The data or denial last reported is supported by these proofs, and is not bogus. */
  proved(proof: Proof, proofs: VerifiedProofs): void;
  linked(name: Name, link: TrustLink): void;
  verified(rrset: RRset, signature: Signature): void;
}
