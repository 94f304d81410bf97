/** The host's time zone, read as `date` reads it. The runtime's own `Date` takes a rule such as `TZ=JST-9` for UTC. */
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { libc } from "./libc.ts";

/** `struct tm` in 64-bit words, and the place of `tm_gmtoff`. */
const TM_WORDS = 7;
const OFFSET_WORD = 5;
/** An abbreviation and an offset, as POSIX defines `TZ`. */
const POSIX_RULE = /^(<|[a-z]{3,}[-+]?\d)/i;

const zone = (process.env.TZ ?? "").replace(/^:/, "");
/** A container may name a zone and have no file for it. The runtime has a copy of the zone database. */
const lacksZoneFile =
  zone !== "" && !POSIX_RULE.test(zone) && !existsSync(resolve(process.env.TZDIR || "/usr/share/zoneinfo", zone));

// The zone is read now, while a descriptor is sure to be free.
libc.tzset();

/** A date whose UTC fields show the time in a named zone, or else in the host's. */
export function localDate(unixMs: number, timeZone?: string): Date {
  return new Date(unixMs + (timeZone === undefined ? offsetMs(unixMs) : offsetMsIn(timeZone, unixMs)));
}

function offsetMsIn(timeZone: string, unixMs: number): number {
  return (
    Temporal.Instant.fromEpochMilliseconds(Math.floor(unixMs)).toZonedDateTimeISO(timeZone).offsetNanoseconds / 1e6
  );
}

function offsetMs(unixMs: number): number {
  if (lacksZoneFile) return new Date(unixMs).getTimezoneOffset() * -60_000;
  const tm = new BigInt64Array(TM_WORDS);
  libc.localtime_r(BigInt64Array.of(BigInt(Math.floor(unixMs / 1000))), tm);
  return 1000 * Number(tm[OFFSET_WORD]);
}
