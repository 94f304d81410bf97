import type { Config } from "../../config/schema.ts";
import type { Clock } from "../../system/clock.ts";
import { localDate } from "../../system/local-time.ts";

type Week = Config["schedules"][string];

const MINUTE_MS = 60_000;
const MINUTES_PER_HOUR = 60;
/** In the order of `Date.getUTCDay`. */
const DAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"] as const;

/** Which schedules are in force, in local time. They are evaluated only when the clock shows another minute. */
export class Schedules {
  readonly #weeks: [string, Week][];
  #active: ReadonlySet<string> = new Set();
  #minute = NaN;

  constructor(
    schedules: Config["schedules"],
    private readonly clock: Clock,
  ) {
    this.#weeks = Object.entries(schedules);
  }

  /** The same object for as long as the same schedules are in force. */
  active(): ReadonlySet<string> {
    if (this.#weeks.length > 0) {
      const minute = Math.floor(this.clock.wall() / MINUTE_MS);
      if (minute !== this.#minute) this.#evaluate(minute);
    }
    return this.#active;
  }

  #evaluate(minute: number): void {
    const date = localDate(minute * MINUTE_MS);
    const active = new Set(this.#weeks.filter(([, week]) => covers(week, date)).map(([name]) => name));
    if (!Bun.deepEquals(active, this.#active)) this.#active = active;
    this.#minute = minute;
  }
}

/** Both ends count. A range that wraps is the late and the early part of one day, so equal times mean all of it. */
function covers(week: Week, date: Date): boolean {
  const now = MINUTES_PER_HOUR * date.getUTCHours() + date.getUTCMinutes();
  return week[DAYS[date.getUTCDay()]].some(({ after, before }) =>
    after < before ? now >= after && now <= before : now >= after || now <= before,
  );
}
