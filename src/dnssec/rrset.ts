/** Records as DNSSEC sees them: in sets, each with the signatures that cover it. */
import { foldName } from "../wire/ancestry.ts";
import { copyOf, MalformedMessage, writeU16, writeU32 } from "../wire/bytes.ts";
import { hasType, readNsec, readSignature, Rrsig, type Signature } from "../wire/dnssec.ts";
import { foldNamesInData } from "../wire/data-names.ts";
import type { ResourceRecord } from "../wire/message.ts";
import { type Name, nameToText, sameName } from "../wire/name.ts";
import { Field, MAX_TTL } from "../wire/records.ts";
import { RecordClass, RecordType, typeToText } from "../wire/types.ts";

/** In one section of a reply. */
const MAX_RRSETS = 128;

export class RRset {
  readonly records: ResourceRecord[] = [];
  readonly signatures: Signature[] = [];
  readonly signatureRecords: ResourceRecord[] = [];
  /** What its signature and its proofs allow, once they have been verified. */
  maxTtl = MAX_TTL;

  /** `name` is in lower case. */
  constructor(
    readonly name: Name,
    readonly type: number,
  ) {}

  get ttl(): number {
    return this.records.reduce((least, { ttl }) => Math.min(least, ttl), this.maxTtl);
  }

  limitTtl(seconds: number): void {
    this.maxTtl = Math.min(this.maxTtl, seconds);
  }

  /** For messages. */
  get label(): string {
    return `${nameToText(this.name)} ${typeToText(this.type)}`;
  }
}

/** A set may have signatures and no records. Other classes than IN and unreadable signatures are left out. */
export function groupRecords(records: ResourceRecord[]): RRset[] {
  const rrsets: RRset[] = [];
  for (const record of records) {
    const isSignature = record.type === RecordType.RRSIG;
    const signature = isSignature ? readSignature(record.data) : undefined;
    if (record.class !== RecordClass.IN || (isSignature && signature === undefined)) continue;
    const type = signature?.typeCovered ?? record.type;
    let rrset = rrsets.findLast((each) => each.type === type && sameName(each.name, record.name));
    if (rrset === undefined) rrsets.push((rrset = new RRset(foldName(record.name), type)));
    if (rrsets.length > MAX_RRSETS) throw new MalformedMessage(`over ${MAX_RRSETS} record sets`);
    if (signature === undefined) rrset.records.push(record);
    else {
      rrset.signatures.push(signature);
      rrset.signatureRecords.push(record);
    }
  }
  return rrsets.some(spansCut) ? rrsets.flatMap((rrset) => (spansCut(rrset) ? splitAtCut(rrset) : rrset)) : rrsets;
}

/** At a zone cut, parent and child each have an NSEC record, and the two are no set (RFC 4035 §5.3.2). */
function spansCut({ type, records }: RRset): boolean {
  return type === RecordType.NSEC && records.length > 1 && records.some(isAtApex) && !records.every(isAtApex);
}

function splitAtCut({ name, type, records, signatures, signatureRecords }: RRset): RRset[] {
  const [parent, child] = [new RRset(name, type), new RRset(name, type)];
  for (const record of records) (isAtApex(record) ? child : parent).records.push(record);
  for (const [index, signature] of signatures.entries()) {
    const side = sameName(signature.signer, name) ? child : parent;
    side.signatures.push(signature);
    side.signatureRecords.push(signatureRecords[index]);
  }
  return [parent, child];
}

function isAtApex({ name, data }: ResourceRecord): boolean {
  const nsec = readNsec(name, data);
  return nsec !== undefined && hasType(nsec.types, RecordType.SOA);
}

export function findRRset(rrsets: RRset[], name: Name, type: number): RRset | undefined {
  return rrsets.find((each) => each.type === type && each.records.length > 0 && sameName(each.name, name));
}

/** The bytes that a signature is over (RFC 4034 §3.1.8.1, §6). `owner` is the wildcard, if the set came from one. */
export function signedBytes(rrset: RRset, owner: Name, signature: Signature): Uint8Array {
  const datas = canonicalData(rrset);
  const headerBytes = Rrsig.Signer + signature.signer.length;
  const bytes = new Uint8Array(
    datas.reduce((sum, { length }) => sum + owner.length + Field.Data + length, headerBytes),
  );
  bytes.set(copyOf(signature.data, 0, Rrsig.Signer));
  bytes.set(signature.signer, Rrsig.Signer);
  let at = headerBytes;
  for (const data of datas) {
    bytes.set(owner, at);
    at += owner.length;
    writeU16(bytes, at + Field.Type, rrset.type);
    writeU16(bytes, at + Field.Class, RecordClass.IN);
    writeU32(bytes, at + Field.Ttl, signature.originalTtl);
    writeU16(bytes, at + Field.DataLength, data.length);
    bytes.set(data, at + Field.Data);
    at += Field.Data + data.length;
  }
  return bytes;
}

function canonicalData({ records }: RRset): Uint8Array[] {
  if (records.length === 1) return [foldNamesInData(records[0])];
  const sorted = records.map(foldNamesInData).toSorted((a, b) => Buffer.compare(a, b));
  return sorted.filter((data, index) => index === 0 || Buffer.compare(data, sorted[index - 1]) !== 0);
}
