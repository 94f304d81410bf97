import { DAYS } from "../../config/schedules.ts";
import type { Config } from "../../config/schema.ts";
import type { Clock } from "../../system/clock.ts";
import { localDate } from "../../system/local-time.ts";

type Schedule = Config["schedules"][string];

const MINUTE_MS = 60_000;
const MINUTES_PER_HOUR = 60;

/** Which schedules are in force. They are evaluated only when the clock shows another minute. */
export class Schedules {
  readonly #schedules: [string, Schedule][];
  #active: ReadonlySet<string> = new Set();
  #minute = NaN;

  constructor(
    schedules: Config["schedules"],
    private readonly clock: Clock,
  ) {
    this.#schedules = Object.entries(schedules);
  }

  /** The same object for as long as the same schedules are in force. */
  active(): ReadonlySet<string> {
    if (this.#schedules.length > 0) {
      const minute = Math.floor(this.clock.wall() / MINUTE_MS);
      if (minute !== this.#minute) this.#evaluate(minute);
    }
    return this.#active;
  }

  #evaluate(minute: number): void {
    const active = new Set(this.#schedules.flatMap(([name, each]) => (covers(each, minute * MINUTE_MS) ? [name] : [])));
    if (!Bun.deepEquals(active, this.#active)) this.#active = active;
    this.#minute = minute;
  }
}

function covers(schedule: Schedule, unixMs: number): boolean {
  const date = localDate(unixMs, schedule.time_zone);
  const day = date.getUTCDay();
  const now = MINUTES_PER_HOUR * date.getUTCHours() + date.getUTCMinutes();
  return (
    schedule.periods.some((period) => isInPeriod(period, day, now)) ||
    schedule[DAYS[day]].some((range) => isInRange(range, now))
  );
}

/** It starts on one of its days, and ends the next time that the clock shows `until`. */
function isInPeriod({ days, from, until }: Schedule["periods"][number], day: number, now: number): boolean {
  const startsOn = (index: number): boolean => days.some((run) => run.includes(index % DAYS.length));
  if (from < until) return startsOn(day) && now >= from && now < until;
  return (startsOn(day) && now >= from) || (startsOn(day + DAYS.length - 1) && now < until);
}

/** dnscrypt-proxy's form. Both ends count, and a range that wraps is the late and the early part of one day. */
function isInRange({ after, before }: Schedule["mon"][number], now: number): boolean {
  return after < before ? now >= after && now <= before : now >= after || now <= before;
}
