/** Warns before a zone's signatures expire, since only the operator can renew them. */
import { dateOf } from "../../dnssec/dates.ts";
import type { Log } from "../../observe/log.ts";
import type { Clock } from "../../system/clock.ts";
import { nameToText } from "../../wire/name.ts";
import type { ZoneData } from "../zone-data.ts";
import type { Expiry } from "./signing.ts";

const DAY_SECONDS = 86_400;
const MAX_NOTICE_SECONDS = 7 * DAY_SECONDS;
/** Of a signature's life. By default BIND renews with a quarter or more left, so a working signer causes no warning. */
const NOTICE_SHARE = 0.2;

/** `now` is in Unix seconds. */
export function expiryWarning(origin: string, { set, inception, expiration }: Expiry, now: number): string | undefined {
  if (expiration - now > Math.min(MAX_NOTICE_SECONDS, (expiration - inception) * NOTICE_SHARE)) return undefined;
  const state =
    now > expiration
      ? `expired on ${dateOf(expiration)}, so validators reject it`
      : `expires on ${dateOf(expiration)}, and validators will then reject it`;
  return `the signature of ${set} ${state}; sign the zone ${origin} again, and reload`;
}

interface Loaded {
  zones: ZoneData[];
  /** What loading them has said already. */
  warnings: string[];
}

/** Logs each warning when it becomes true, and then once a day. */
export class ExpiryWatch {
  #zones: ZoneData[] | undefined;
  #watched: { origin: string; expiry: Expiry; said: string | undefined; saidAt: number }[] = [];

  constructor(
    private readonly clock: Clock,
    private readonly log: Log,
  ) {}

  maintain(loaded: Loaded): void {
    const now = this.clock.wall() / 1000;
    if (loaded.zones !== this.#zones) this.#watch(loaded, now);
    for (const zone of this.#watched) {
      const warning = expiryWarning(zone.origin, zone.expiry, now);
      if (warning === undefined || (warning === zone.said && now < zone.saidAt + DAY_SECONDS)) continue;
      if (now > zone.expiry.expiration) this.log.error(warning);
      else this.log.warn(warning);
      [zone.said, zone.saidAt] = [warning, now];
    }
  }

  #watch({ zones, warnings }: Loaded, now: number): void {
    this.#zones = zones;
    this.#watched = zones.flatMap(({ origin: name, signing }) => {
      if (signing === undefined) return [];
      const [origin, { expiry }] = [nameToText(name), signing];
      const due = expiryWarning(origin, expiry, now);
      const said = due !== undefined && warnings.some((each) => each.endsWith(due)) ? due : undefined;
      return { origin, expiry, said, saidAt: now };
    });
  }
}
