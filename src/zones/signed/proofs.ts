/** Chooses the NSEC or NSEC3 records that prove an absence. Each method gives their owners, perhaps one twice. */
import { nsec3Hash } from "../../dnssec/nsec3.ts";
import { ancestorOf, labelCount, parentOf, wildcardOf } from "../../wire/ancestry.ts";
import { joined } from "../../wire/bytes.ts";
import { labelOfHash, type Nsec3Parameters } from "../../wire/dnssec.ts";
import { type Name, sameName } from "../../wire/name.ts";
import { RecordType } from "../../wire/types.ts";
import type { NsecChain } from "./chain.ts";

/** Names are in lower case. `encloser` is the closest encloser of a name that does not exist. */
export interface ProofFinder {
  readonly type: number;
  /** The types at a name that exists. */
  types(name: Name): Name[];
  /** That a wildcard may answer for a name. */
  noCloserName(name: Name, encloser: Name): Name[];
  /** The same, and either the types at that wildcard or that there is none. */
  noName(name: Name, encloser: Name): Name[];
}

/** RFC 4035 §3.1.3. An empty non-terminal has no record, and is shown by the one that covers it. */
export class NsecProofs implements ProofFinder {
  readonly type = RecordType.NSEC;

  constructor(private readonly chain: NsecChain) {}

  types(name: Name): Name[] {
    return [this.chain.ownerFor(name)];
  }

  noCloserName(name: Name): Name[] {
    return this.types(name);
  }

  noName(name: Name, encloser: Name): Name[] {
    return [this.chain.ownerFor(name), this.chain.ownerFor(wildcardOf(encloser))];
  }
}

/** RFC 5155 §7.2. */
export class Nsec3Proofs implements ProofFinder {
  readonly type = RecordType.NSEC3;

  constructor(
    private readonly chain: NsecChain,
    private readonly origin: Name,
    private readonly parameters: Nsec3Parameters,
  ) {}

  /** Under opt-out, an unsigned delegation has no record, nor has an empty non-terminal with only those below it. */
  types(name: Name): Name[] {
    const { encloser, owner } = this.#provableEncloser(name);
    return encloser.length === name.length ? [owner] : [owner, ...this.noCloserName(name, encloser)];
  }

  noCloserName(name: Name, encloser: Name): Name[] {
    return [this.#covering(ancestorOf(name, labelCount(encloser) + 1))];
  }

  noName(name: Name, closest: Name): Name[] {
    const { encloser, owner } = this.#provableEncloser(closest);
    return [owner, ...this.noCloserName(name, encloser), this.#covering(wildcardOf(encloser))];
  }

  /** The nearest name at or above this one that has a record, and that record's owner (§7.2.1). */
  #provableEncloser(name: Name): { encloser: Name; owner: Name } {
    for (let encloser = name; ; encloser = parentOf(encloser)) {
      const hashed = this.#hashed(encloser);
      const owner = this.chain.ownerFor(hashed);
      if (sameName(owner, hashed) || encloser.length <= this.origin.length) return { encloser, owner };
    }
  }

  #covering(name: Name): Name {
    return this.chain.ownerFor(this.#hashed(name));
  }

  #hashed(name: Name): Name {
    return joined([labelOfHash(nsec3Hash(name, this.parameters)), this.origin]);
  }
}
