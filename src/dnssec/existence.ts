/** What NSEC and NSEC3 records both tell, so that one set of proofs serves for either. */
import { hasType, type TypeBitmap } from "../wire/dnssec.ts";
import type { Name } from "../wire/name.ts";
import { RecordType } from "../wire/types.ts";

/** A name lies between two that exist. */
export interface Gap {
  /** The gap may hold unsigned delegations (RFC 5155 §6). */
  optOut: boolean;
}

export interface Absence extends Gap {
  /** The name's longest ancestor that exists. */
  closestEncloser: Name;
}

/** One zone's verified records. Each method gives `undefined` if they do not show it. Names are in lower case. */
export interface Existence {
  /** The types at a name that exists. An empty non-terminal has none. */
  typesAt(name: Name): TypeBitmap | undefined;
  gapAround(name: Name): Gap | undefined;
  absenceOf(name: Name): Absence | undefined;
}

/** The parent's side of a zone cut. */
export function isDelegation(types: TypeBitmap): boolean {
  return hasType(types, RecordType.NS) && !hasType(types, RecordType.SOA);
}

/** The zone knows nothing of what lies below a delegation or a DNAME (RFC 6840 §4.1). */
export function hidesDescendants(types: TypeBitmap): boolean {
  return isDelegation(types) || hasType(types, RecordType.DNAME);
}
