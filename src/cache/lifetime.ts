/** How long an answer may be cached. */
import type { Config } from "../config/schema.ts";
import type { Answer } from "../query/answer.ts";
import { readU32, writeU32 } from "../wire/bytes.ts";
import { isTruncated, Rcode, rcodeOf } from "../wire/header.ts";
import { locateRecords, MAX_TTL, type RecordSpan, SOA_MINIMUM_BYTES } from "../wire/records.ts";
import { RecordType } from "../wire/types.ts";
import type { Cacheable } from "./entry.ts";

/** Two root names and five numbers, of which MINIMUM is the last. */
const MIN_SOA_BYTES = 22;

interface Bounds {
  least: number;
  most: number;
}

export class TtlPolicy {
  readonly #positive: Bounds;
  readonly #negative: Bounds;

  constructor(config: Config) {
    this.#positive = { least: config.cache_min_ttl, most: config.cache_max_ttl };
    this.#negative = {
      least: config.cache_neg_ttl || config.cache_neg_min_ttl,
      most: config.cache_neg_ttl || config.cache_neg_max_ttl,
    };
  }

  /** Brings a new answer's TTLs within bounds, so that its first client sees what later ones will. */
  admit(answer: Answer): Cacheable | undefined {
    const { bytes } = answer;
    const rcode = rcodeOf(bytes);
    if (isTruncated(bytes) || (rcode !== Rcode.NoError && rcode !== Rcode.NxDomain)) return undefined;
    const records = locateRecords(bytes, answer.length);
    // RFC 2308 §5: without an SOA, nothing says how long a negative answer holds.
    const negative = rcode === Rcode.NxDomain || records[0]?.section !== "answers";
    if (negative && !records.some(isDenial)) return undefined;

    let seconds = MAX_TTL;
    for (const record of records) {
      const ttl = isDenial(record)
        ? within(this.#negative, Math.min(record.ttl, readU32(bytes, record.end - SOA_MINIMUM_BYTES)))
        : within(this.#positive, record.ttl);
      writeU32(bytes, record.ttlAt, ttl);
      seconds = Math.min(seconds, ttl);
    }
    return seconds > 0 ? { answer, seconds, ttlOffsets: records.map((record) => record.ttlAt) } : undefined;
  }
}

function isDenial({ section, type, dataAt, end }: RecordSpan): boolean {
  return section === "authorities" && type === RecordType.SOA && end - dataAt >= MIN_SOA_BYTES;
}

/** Zero means "do not cache" (RFC 1035 §3.2.1), which no minimum overrides. */
function within({ least, most }: Bounds, ttl: number): number {
  return ttl === 0 || ttl > MAX_TTL ? 0 : Math.max(least, Math.min(most, ttl));
}
