/** How long an answer may be cached. */
import type { Config } from "../config/schema.ts";
import { type Answer, Security } from "../query/answer.ts";
import type { Clock } from "../system/clock.ts";
import { readU16, readU32, writeU32 } from "../wire/bytes.ts";
import { Rrsig } from "../wire/dnssec.ts";
import { isTruncated, QUESTION_TAIL_BYTES, Rcode, rcodeOf } from "../wire/header.ts";
import { locateRecords, MAX_TTL, type RecordSpan, SOA_MINIMUM_BYTES } from "../wire/records.ts";
import { RecordType } from "../wire/types.ts";

/** Two root names and five numbers, of which MINIMUM is the last. */
const MIN_SOA_BYTES = 22;
/** What a TTL with its top bit set is taken for (RFC 8767 §4). */
const WEEK_SECONDS = 604_800;
/** A failed validation is remembered, but not for long (RFC 4035 §4.7). */
const BOGUS_SECONDS = 60;

type Settings = Pick<
  Config,
  "cache_min_ttl" | "cache_max_ttl" | "cache_neg_ttl" | "cache_neg_min_ttl" | "cache_neg_max_ttl"
>;

/** For forwarded domains. A cluster or an office sets short TTLs because its records do change. */
export function withoutFloors({ cache_max_ttl, cache_neg_ttl, cache_neg_max_ttl }: Settings): Settings {
  const negative = { cache_neg_ttl: 0, cache_neg_min_ttl: 0, cache_neg_max_ttl: cache_neg_ttl || cache_neg_max_ttl };
  return { cache_min_ttl: 0, cache_max_ttl, ...negative };
}

export class TtlPolicy {
  constructor(
    private readonly settings: Settings,
    private readonly clock: Clock,
  ) {}

  /**
   * Brings a new answer's TTLs within bounds, so that its first client sees what later ones will. Returns the seconds
   * for which it may be cached, or zero.
   */
  admit(answer: Answer): number {
    const { bytes } = answer;
    const rcode = rcodeOf(bytes);
    const records = (answer.records ??= locateRecords(bytes, answer.length));
    if (rcode === Rcode.ServFail && answer.security === Security.Bogus && records.length === 0) return BOGUS_SECONDS;
    if (isTruncated(bytes) || (rcode !== Rcode.NoError && rcode !== Rcode.NxDomain)) return 0;
    // RFC 2308 §5: without an SOA, nothing says how long a negative answer holds.
    if ((rcode === Rcode.NxDomain || !hasData(bytes, records)) && !records.some(isDenial)) return 0;

    const { cache_min_ttl, cache_max_ttl, cache_neg_ttl, cache_neg_min_ttl, cache_neg_max_ttl } = this.settings;
    const signed = Math.min(answer.maxTtl, this.#signedSeconds(bytes, records));
    let seconds = MAX_TTL;
    for (const record of records) {
      const denies = isDenial(record);
      const own = denies ? Math.min(record.ttl, readU32(bytes, record.end - SOA_MINIMUM_BYTES)) : record.ttl;
      const least = denies ? cache_neg_ttl || cache_neg_min_ttl : cache_min_ttl;
      const most = denies ? cache_neg_ttl || cache_neg_max_ttl : cache_max_ttl;
      const ttl = within(Math.min(least, signed), most, own);
      writeU32(bytes, record.ttlAt, ttl);
      seconds = Math.min(seconds, ttl);
    }
    return seconds;
  }

  /** No floor extends a record past its signature (RFC 4035 §5.3.3). */
  #signedSeconds(bytes: Uint8Array, records: RecordSpan[]): number {
    let seconds = MAX_TTL;
    for (const { type, dataAt } of records) {
      if (type !== RecordType.RRSIG) continue;
      const left = (readU32(bytes, dataAt + Rrsig.Expiration) - Math.ceil(this.clock.wall() / 1000)) | 0;
      seconds = Math.min(seconds, left);
    }
    return seconds;
  }
}

/** Whether the answer section holds more than aliases that lead nowhere. */
function hasData(bytes: Uint8Array, records: RecordSpan[]): boolean {
  for (const { section, type } of records) {
    if (section !== "answers") break;
    if (type !== RecordType.CNAME && type !== RecordType.DNAME && type !== RecordType.RRSIG) return true;
    const asked = readU16(bytes, records[0].start - QUESTION_TAIL_BYTES);
    if (asked === type || asked === RecordType.ANY) return true;
  }
  return false;
}

function isDenial({ section, type, dataAt, end }: RecordSpan): boolean {
  return section === "authorities" && type === RecordType.SOA && end - dataAt >= MIN_SOA_BYTES;
}

/** Zero means "do not cache" (RFC 1035 §3.2.1), which no minimum overrides. */
function within(least: number, most: number, ttl: number): number {
  return ttl === 0 ? 0 : Math.max(least, Math.min(most, ttl > MAX_TTL ? WEEK_SECONDS : ttl));
}
