/** What NSEC records show (RFC 4035 §5.4). */
import { commonAncestor, compareNames, isBelow } from "../wire/ancestry.ts";
import type { Nsec, TypeBitmap } from "../wire/dnssec.ts";
import { type Name, sameName } from "../wire/name.ts";
import { type Absence, type Existence, type Gap, hidesDescendants } from "./existence.ts";

const NO_TYPES: TypeBitmap = new Uint8Array(0);

export class NsecExistence implements Existence {
  constructor(private readonly records: Nsec[]) {}

  /** An empty non-terminal has no record of its own: it shows by the next name being below it. */
  typesAt(name: Name): TypeBitmap | undefined {
    const own = this.find(name, ({ owner }) => sameName(owner, name));
    if (own !== undefined) return own.types;
    return this.find(name, (nsec) => isBelow(nsec.next, name) && spans(nsec, name)) ? NO_TYPES : undefined;
  }

  gapAround(name: Name): Gap | undefined {
    return this.absenceOf(name);
  }

  absenceOf(name: Name): Absence | undefined {
    const nsec = this.find(name, (each) => !isBelow(each.next, name) && spans(each, name));
    if (nsec === undefined) return undefined;
    const before = commonAncestor(name, nsec.owner);
    const after = commonAncestor(name, nsec.next);
    return { closestEncloser: before.length > after.length ? before : after, optOut: false };
  }

  /** A record that passes `shows`. A subclass with sorted records searches by the name. */
  protected find(_name: Name, shows: (record: Nsec) => boolean): Nsec | undefined {
    return this.records.find(shows);
  }
}

/** A zone's last record leads back to its apex. */
function spans({ owner, next, types }: Nsec, name: Name): boolean {
  if (compareNames(owner, name) >= 0 || (isBelow(name, owner) && hidesDescendants(types))) return false;
  return compareNames(name, next) < 0 || (compareNames(next, owner) <= 0 && isBelow(name, next));
}
