/** Recognises a zone that was signed elsewhere, and reports what would make validators reject it. */
import type { Problems } from "../../config/problems.ts";
import type { ZoneSettings } from "../../config/zones.ts";
import { MAX_ITERATIONS } from "../../dnssec/nsec3.ts";
import { foldName, isBelow, parentOf } from "../../wire/ancestry.ts";
import { type Nsec3Parameters, readNsec3, readNsec3Parameters, readSignature } from "../../wire/dnssec.ts";
import type { ResourceRecord } from "../../wire/message.ts";
import { type Name, nameToText, sameName } from "../../wire/name.ts";
import { RecordType } from "../../wire/types.ts";
import { describe } from "../updates/records.ts";
import { NsecChain } from "./chain.ts";
import { expiryWarning } from "./expiry.ts";
import { signaturesAt, type ZoneRecords } from "./records.ts";
import type { Expiry, Signing } from "./signing.ts";

const { DNAME, DNSKEY, DS, NS, NSEC, NSEC3, NSEC3PARAM, RRSIG, SOA } = RecordType;

/** `all` gives the zone's records, with those of a set together. `key` is the zone's place in the configuration. */
export function loadSigning(
  zone: ZoneRecords,
  all: Iterable<ResourceRecord>,
  settings: ZoneSettings,
  key: string,
  problems: Problems,
): Signing | undefined {
  const origin = foldName(settings.origin);
  if (signaturesAt(zone, origin, SOA).length === 0) return undefined;
  const nsec3 = zone
    .recordsAt(origin, NSEC3PARAM)
    .flatMap(({ data }) => readNsec3Parameters(data) ?? [])
    .at(0);
  const { owners, expiry, unsigned } = survey(zone, all, origin, nsec3);
  const name = nameToText(origin);
  const fault = faultOf(zone, origin, nsec3, owners) ?? conflictIn(settings);
  if (fault !== undefined || expiry === undefined) {
    problems.warn(key, `${name} has signatures, but is served unsigned: ${fault ?? "none of them can be read"}`);
    return undefined;
  }
  if (unsigned.length > 0) {
    const others = unsigned.length > 1 ? `, as they do ${unsigned.length - 1} more` : "";
    problems.warn(
      key,
      `${unsigned[0]} has no signature, so validators reject it${others}; sign the zone ${name} again`,
    );
  }
  const warning = expiryWarning(name, expiry, Date.now() / 1000);
  if (warning !== undefined) problems.warn(key, warning);
  return { chain: NsecChain.build(owners), nsec3, expiry };
}

function faultOf(
  zone: ZoneRecords,
  origin: Name,
  nsec3: Nsec3Parameters | undefined,
  owners: Name[],
): string | undefined {
  if (zone.recordsAt(origin, DNSKEY).length === 0) return "it has no DNSKEY record; use the signer's whole output";
  if (owners.length === 0)
    return "it has neither NSEC records, nor NSEC3 records that match an NSEC3PARAM; use the signer's whole output";
  if (nsec3 !== undefined && nsec3.iterations > MAX_ITERATIONS)
    return `its NSEC3 records have ${nsec3.iterations} iterations, and the limit is ${MAX_ITERATIONS}; sign it with 0`;
  return undefined;
}

/** The private keys are not here, so no set can be changed or made. The order within one is not signed. */
function conflictIn({ update_keys, flatten, rotate }: ZoneSettings): string | undefined {
  if (update_keys.length > 0)
    return "update_keys would change signed records; delegate the names that change to an unsigned [[zone]]";
  if (flatten) return "flatten would make unsigned addresses; remove that key";
  return rotate === "one" ? "rotate = 'one' would give part of a signed set; write 'all'" : undefined;
}

interface Survey {
  /** Of the chain's records. */
  owners: Name[];
  expiry: Expiry | undefined;
  /** The sets that should have a signature and have none, by name and type. */
  unsigned: string[];
}

function survey(
  zone: ZoneRecords,
  all: Iterable<ResourceRecord>,
  origin: Name,
  nsec3: Nsec3Parameters | undefined,
): Survey {
  const found: Survey = { owners: [], expiry: undefined, unsigned: [] };
  let previous: ResourceRecord | undefined;
  for (const record of all) {
    const { name, type } = record;
    if (isInChain(record, nsec3)) found.owners.push(name);
    if (type === RRSIG || (type === previous?.type && sameName(name, previous.name))) continue;
    previous = record;
    // One current signature is enough (RFC 6840 §5.4).
    const [latest] = signaturesAt(zone, name, type)
      .flatMap(({ data }) => readSignature(data) ?? [])
      .toSorted((a, b) => b.expiration - a.expiration);
    if (latest === undefined) {
      if (isAuthoritative(zone, origin, record)) found.unsigned.push(describe(record));
    } else if (latest.expiration < (found.expiry?.expiration ?? Infinity)) {
      found.expiry = { set: describe(record), inception: latest.inception, expiration: latest.expiration };
    }
  }
  return found;
}

/** While its parameters change, a zone has a second chain (RFC 5155 §10.3). */
function isInChain({ name, type, data }: ResourceRecord, parameters: Nsec3Parameters | undefined): boolean {
  if (parameters === undefined) return type === NSEC;
  const link = type === NSEC3 ? readNsec3(name, data) : undefined;
  return link?.iterations === parameters.iterations && Buffer.compare(link.salt, parameters.salt) === 0;
}

/** A delegation's NS records, glue and what a DNAME hides are not signed (RFC 4035 §2.2). */
function isAuthoritative(zone: ZoneRecords, origin: Name, { name, type }: ResourceRecord): boolean {
  const isCut = (at: Name): boolean => isBelow(at, origin) && zone.recordsAt(at, NS).length > 0;
  if (isCut(name) && type !== DS && type !== NSEC) return false;
  for (let above = name; isBelow(above, origin);) {
    above = parentOf(above);
    if (isCut(above) || zone.recordsAt(above, DNAME).length > 0) return false;
  }
  return true;
}
