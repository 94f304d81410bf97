/** What a validation found, in the order in which it found it. */
import { Proof } from "../../dnssec/denial.ts";
import type { TrustLink } from "../../dnssec/link.ts";
import type { VerifiedProofs } from "../../dnssec/proofs.ts";
import type { RRset } from "../../dnssec/rrset.ts";
import type { Watcher } from "../../dnssec/watcher.ts";
import type { Signature } from "../../wire/dnssec.ts";
import type { Rcode } from "../../wire/header.ts";
import type { Name } from "../../wire/name.ts";

/** An alias, the data or a denial. */
export interface TraceStep {
  name: Name;
  /** The links that it needed and no earlier step did, from the top down. */
  links: [Name, TrustLink][];
  /** Absent in a denial. */
  data?: RRset;
  denial?: { rcode: Rcode; authorities: RRset[] };
  proofs?: VerifiedProofs & { isComplete: boolean; optsOut: boolean };
}

export class ValidationTrace implements Watcher {
  readonly steps: TraceStep[] = [];
  readonly #valid = new Set<string>();

  reachedData(data: RRset): void {
    this.steps.push({ name: data.name, links: [], data });
  }

  reachedDenial(name: Name, rcode: Rcode, authorities: RRset[]): void {
    this.steps.push({ name, links: [], denial: { rcode, authorities } });
  }

  proved(proof: Proof, proofs: VerifiedProofs): void {
    const step = this.steps.at(-1);
    if (step) step.proofs = { ...proofs, isComplete: proof === Proof.Complete, optsOut: proof === Proof.OptOut };
  }

  linked(name: Name, link: TrustLink): void {
    this.steps.at(-1)?.links.push([name, link]);
  }

  verified(rrset: RRset, signature: Signature): void {
    this.#valid.add(idOf(rrset, signature));
  }

  validSignatureOf(rrset: RRset): Signature | undefined {
    return rrset.signatures.find((signature) => this.#valid.has(idOf(rrset, signature)));
  }
}

function idOf({ label }: RRset, { data }: Signature): string {
  return `${label} ${data.toBase64()}`;
}
