/** Judges the dates in signatures, on a host whose clock may not have been set yet. */
import type { Log } from "../observe/log.ts";
import type { Clock } from "../system/clock.ts";
import type { Signature } from "../wire/dnssec.ts";

/** A signature may start this far in the future: a tenth of its life, within these bounds, as in Unbound. */
const EARLY_SHARE = 0.1;
const MIN_EARLY_SECONDS = 3600;
const MAX_EARLY_SECONDS = 86_400;
/** How long a wrong clock is put up with, so that the host can find its time server. */
const GRACE_MS = 3_600_000;

/** Any other state is the time, by `Clock.now()`, at which the grace ends. */
const enum State {
  Untested = 0,
  Confirmed = -1,
}

/**
 * The root zone's signatures are always current. If a true one seems out of date before any has seemed current, it is
 * the clock that is wrong. Dates are then ignored until one does seem current, once, and for an hour at most.
 */
export class SignatureDates {
  readonly #state: Float64Array;

  static allocate(): SharedArrayBuffer {
    return new SharedArrayBuffer(Float64Array.BYTES_PER_ELEMENT);
  }

  constructor(
    memory: SharedArrayBuffer,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {
    this.#state = new Float64Array(memory);
  }

  get areIgnored(): boolean {
    return this.#state[0] > 0 && this.clock.now() < this.#state[0];
  }

  get isClockUntested(): boolean {
    return this.#state[0] === State.Untested;
  }

  /** Negative once it has expired. Times are compared in serial arithmetic (RFC 4034 §3.1.5). */
  secondsLeft({ expiration }: Signature): number {
    return (expiration - this.#now) | 0;
  }

  isEarly({ inception, expiration }: Signature): boolean {
    const life = (expiration - inception) | 0;
    const tolerance = Math.min(MAX_EARLY_SECONDS, Math.max(MIN_EARLY_SECONDS, life * EARLY_SHARE));
    return life < 0 || ((inception - this.#now) | 0) > tolerance;
  }

  confirmClock(): void {
    if (this.#state[0] > 0) this.log.notice("the clock now agrees with the root zone, so DNSSEC dates are checked");
    this.#state[0] = State.Confirmed;
  }

  doubtClock({ inception }: Signature): void {
    if (!this.isClockUntested) return;
    this.#state[0] = this.clock.now() + GRACE_MS;
    this.log.warn(
      `this host's clock says ${dateOf(this.#now)}, but the root zone was signed on ${dateOf(inception)}; ` +
        "set it within an hour: until then DNSSEC dates are not checked, and after that signed names fail",
    );
  }

  get #now(): number {
    return Math.ceil(this.clock.wall() / 1000);
  }
}

export function dateOf(unixSeconds: number): string {
  return new Date(unixSeconds * 1000).toISOString().replace(".000", "");
}
