/** Proofs that a name or a type does not exist (RFC 4035 §5.4, RFC 5155 §8). Names are in lower case. */
import { ancestorOf, labelCount, wildcardOf } from "../wire/ancestry.ts";
import { hasType, type TypeBitmap, typesIn } from "../wire/dnssec.ts";
import { type Name, ROOT, sameName } from "../wire/name.ts";
import { RecordType } from "../wire/types.ts";
import { type Existence, type Gap, isDelegation } from "./existence.ts";

const PROOF_TYPES = [RecordType.RRSIG, RecordType.NSEC, RecordType.NXNAME];

export const enum Proof {
  Missing,
  /** It holds unless there is an unsigned delegation, so the answer gets no AD (RFC 5155 §9.2). */
  OptOut,
  Complete,
}

function proofBy(gap: Gap | undefined): Proof {
  if (gap === undefined) return Proof.Missing;
  return gap.optOut ? Proof.OptOut : Proof.Complete;
}

/** Neither the name nor a wildcard that would stand in for it exists. */
export function proveNoName(existence: Existence, name: Name): Proof {
  const absence = existence.absenceOf(name);
  return proofBy(absence && existence.gapAround(wildcardOf(absence.closestEncloser)) && absence);
}

/** The name, or the wildcard that stands in for it, lacks the type. */
export function proveNoData(existence: Existence, name: Name, type: number): Proof {
  const types = existence.typesAt(name);
  if (types !== undefined) return lacks(types, name, type) ? Proof.Complete : Proof.Missing;
  const absence = existence.absenceOf(name);
  if (absence === undefined) return Proof.Missing;
  const wildcardTypes = existence.typesAt(wildcardOf(absence.closestEncloser));
  if (wildcardTypes !== undefined && lacks(wildcardTypes, name, type)) return proofBy(absence);
  // An unsigned delegation, or an empty name that only such make, need have no record (RFC 5155 §7.1, §8.6).
  return absence.optOut ? Proof.OptOut : Proof.Missing;
}

function lacks(types: TypeBitmap, name: Name, type: number): boolean {
  // RFC 6840 §4.3.
  if (hasType(types, type) || hasType(types, RecordType.CNAME)) return false;
  // At a zone cut the parent speaks for DS, and the child for all else (RFC 6840 §4.1).
  if (type === RecordType.DS) return !hasType(types, RecordType.SOA) || sameName(name, ROOT);
  if (type === RecordType.ANY) return typesIn(types).every((each) => PROOF_TYPES.includes(each));
  return !isDelegation(types);
}

/** Nothing closer to the name exists than the wildcard under `parent` (RFC 4035 §5.3.4, RFC 5155 §8.8). */
export function proveWildcardApplies(existence: Existence, name: Name, parent: Name): Proof {
  return proofBy(gapUnder(parent, existence, name));
}

/** Around the name's ancestor that is a child of `parent`: the next closer name. */
function gapUnder(parent: Name, existence: Existence, name: Name): Gap | undefined {
  return existence.gapAround(ancestorOf(name, labelCount(parent) + 1));
}

/** A zone that signs on demand says NXDOMAIN as NODATA with a mark (RFC 9824 §3.1). */
export function isCompactDenial(existence: Existence, name: Name): boolean {
  const types = existence.typesAt(name);
  return types !== undefined && hasType(types, RecordType.NXNAME);
}

export const enum Cut {
  Unproven,
  None,
  Unsigned,
}

/** What it means that a name has no DS record (RFC 6840 §4.4, RFC 5155 §8.9). */
export function cutWithoutDs(existence: Existence, name: Name): Cut {
  const types = existence.typesAt(name);
  if (types !== undefined) {
    if (hasType(types, RecordType.DS) || hasType(types, RecordType.SOA)) return Cut.Unproven;
    return isDelegation(types) ? Cut.Unsigned : Cut.None;
  }
  return cutIn(existence.absenceOf(name));
}

/** What it means that the wildcard under `parent` answered for a name's DS record. */
export function cutUnderWildcard(existence: Existence, name: Name, parent: Name): Cut {
  return cutIn(gapUnder(parent, existence, name));
}

function cutIn(gap: Gap | undefined): Cut {
  if (gap === undefined) return Cut.Unproven;
  return gap.optOut ? Cut.Unsigned : Cut.None;
}
