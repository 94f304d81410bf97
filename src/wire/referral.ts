import { isWithin } from "./ancestry.ts";
import { readName } from "./name.ts";
import type { RecordSpan } from "./records.ts";
import { RecordType } from "./types.ts";

/** Whether a message is a referral, perhaps after aliases, with glue at or below the zone cut (RFC 9471 §2.1). */
export function hasInDomainGlue(message: Uint8Array, records: RecordSpan[]): boolean {
  const servers = records.find(({ section, type }) => section === "authorities" && type === RecordType.NS);
  if (servers === undefined || records.some(endsSearch)) return false;
  const cut = readName(message, servers.start);
  return records.some(({ section, start }) => section === "additionals" && isWithin(readName(message, start), cut));
}

/** Data or a denial. The NS records beside either are for information only. */
function endsSearch({ section, type }: RecordSpan): boolean {
  return section === "answers" ? type !== RecordType.CNAME && type !== RecordType.DNAME : type === RecordType.SOA;
}
