/** What NSEC3 records show (RFC 5155 §8). */
import { isBelow, parentOf } from "../wire/ancestry.ts";
import { joined } from "../wire/bytes.ts";
import { type Nsec3, NSEC3_HASH_BYTES, type Nsec3Parameters, type TypeBitmap } from "../wire/dnssec.ts";
import { type Name, sameName } from "../wire/name.ts";
import type { Budget } from "./budget.ts";
import { type Absence, type Existence, type Gap, hidesDescendants } from "./existence.ts";

/** A zone that asks for more is treated as unsigned (RFC 9276 §3.2). */
export const MAX_ITERATIONS = 150;

export class Nsec3Existence implements Existence {
  readonly #records: Nsec3[];
  readonly #hashes: { name: Name; hash: Uint8Array }[] = [];

  /** There is at least one record. Those with other parameters than the first are ignored (§8.2). */
  constructor(
    private readonly zone: Name,
    records: Nsec3[],
    private readonly budget: Budget,
  ) {
    const [{ iterations, salt }] = records;
    this.#records = records.filter((each) => each.iterations === iterations && Buffer.compare(each.salt, salt) === 0);
  }

  typesAt(name: Name): TypeBitmap | undefined {
    const hash = this.#hashOf(name);
    return this.find(hash, (record) => Buffer.compare(record.hash, hash) === 0)?.types;
  }

  gapAround(name: Name): Gap | undefined {
    const hash = this.#hashOf(name);
    return this.find(hash, (record) => spans(record, hash));
  }

  /** The closest encloser proof (§8.3). */
  absenceOf(name: Name): Absence | undefined {
    for (let nextCloser = name; isBelow(nextCloser, this.zone); nextCloser = parentOf(nextCloser)) {
      const closestEncloser = parentOf(nextCloser);
      const types = this.typesAt(closestEncloser);
      if (types === undefined) continue;
      const gap = hidesDescendants(types) ? undefined : this.gapAround(nextCloser);
      return gap && { closestEncloser, optOut: gap.optOut };
    }
    return undefined;
  }

  /** A record that passes `shows`. A subclass with sorted records searches by the hash. */
  protected find(_hash: Uint8Array, shows: (record: Nsec3) => boolean): Nsec3 | undefined {
    return this.#records.find(shows);
  }

  #hashOf(name: Name): Uint8Array {
    const known = this.#hashes.find((each) => sameName(each.name, name));
    if (known !== undefined) return known.hash;
    this.budget.spendHash();
    const hash = nsec3Hash(name, this.#records[0]);
    this.#hashes.push({ name, hash });
    return hash;
  }
}

/** §5. `name` is in lower case. */
export function nsec3Hash(name: Name, { salt, iterations }: Nsec3Parameters): Uint8Array {
  const hash = new Uint8Array(NSEC3_HASH_BYTES);
  Bun.SHA1.hash(salt.length === 0 ? name : joined([name, salt]), hash);
  if (iterations === 0) return hash;
  const input = joined([hash, salt]);
  for (let round = 0; round < iterations; round++) {
    input.set(hash);
    Bun.SHA1.hash(input, hash);
  }
  return hash;
}

/** The last record leads back to the first. */
function spans(record: Nsec3, hash: Uint8Array): boolean {
  const isAfterOwner = Buffer.compare(record.hash, hash) < 0;
  const isBeforeNext = Buffer.compare(hash, record.nextHash) < 0;
  return Buffer.compare(record.hash, record.nextHash) < 0 ? isAfterOwner && isBeforeNext : isAfterOwner || isBeforeNext;
}
