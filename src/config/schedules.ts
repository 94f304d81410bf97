/** `[schedules.NAME]`: periods, and dnscrypt-proxy's ranges by day. */
import * as v from "valibot";
import { about, list, named, parsed, table } from "./values.ts";

const MINUTES_PER_HOUR = 60;
/** In the order of `Date.getUTCDay`. */
export const DAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"] as const;
const FULL_DAYS = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];
const NAMED_RUNS = new Map([
  ["weekdays", "mon-fri"],
  ["weekend", "sat-sun"],
]);

/** As minutes since midnight. */
const timeOfDay = parsed((given) => {
  const time = /^([01]?\d|2[0-3]):([0-5]\d)$/.exec(given);
  return time === null ? undefined : MINUTES_PER_HOUR * Number(time[1]) + Number(time[2]);
}, "a time in quotes, from '0:00' to '23:59'");

/** A day or a run of days, as indexes into `DAYS`. A run may pass the end of the week. */
function parseDays(given: string): number[] | undefined {
  const text = given.toLowerCase().replace(/\s/g, "");
  const ends = (NAMED_RUNS.get(text) ?? text)
    .split("-")
    .map((word) => FULL_DAYS.findIndex((day, index) => word === day || word === DAYS[index]));
  if (ends.length > 2 || ends.includes(-1)) return undefined;
  const [first, last = first] = ends;
  const length = ((last - first + DAYS.length) % DAYS.length) + 1;
  return Array.from({ length }, (_, step) => (first + step) % DAYS.length);
}

function parseTimeZone(given: string): string | undefined {
  try {
    return new Intl.DateTimeFormat("en", { timeZone: given }).resolvedOptions().timeZone;
  } catch {
    return undefined;
  }
}

const days = parsed(parseDays, "a day such as 'mon', a run such as 'sun-thu', 'weekdays' or 'weekend'");
const timeZone = parsed(parseTimeZone, "a time zone's name, such as 'Europe/Berlin' or 'UTC'");

const period = table({
  days: about(list(days, ["sun-sat"]))`
    The days on which the period starts: "mon", a run such as "fri-sun", "weekdays" or "weekend"`,
  from: about(v.optional(timeOfDay, "0:00"))`The time of day at which it starts`,
  until: about(v.optional(timeOfDay, "0:00"))`
    It ends the next time that the clock shows this, so equal times mean a whole day`,
});

const range = table({
  after: about(timeOfDay)`The range's first minute, such as "21:00"`,
  before: about(timeOfDay)`Its last minute, which is included. Equal times mean the whole day`,
});
const day = about(list(range))`dnscrypt-proxy's form: ranges within that day. A range never runs into the next day`;

export const schedules = named(
  table({
    periods: about(list(period))`When the schedule is in force`,
    time_zone: about(v.optional(timeZone))`A time zone's name, such as "Europe/Berlin". Local time if unset`,
    sun: day,
    mon: day,
    tue: day,
    wed: day,
    thu: day,
    fri: day,
    sat: day,
  }),
);
