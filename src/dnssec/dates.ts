/** Checks the dates in signatures, on a host whose clock may not have been set yet. */
import type { Log } from "../observe/log.ts";
import type { Clock } from "../system/clock.ts";
import type { Signature } from "../wire/dnssec.ts";
import { RecordType } from "../wire/types.ts";

/** A signature may start this far in the future: a tenth of its life, within these bounds, as in Unbound. */
const EARLY_SHARE = 0.1;
const MIN_EARLY_SECONDS = 3600;
const MAX_EARLY_SECONDS = 86_400;
/** How long dates are ignored with a wrong clock, so that the host can look up its time server. */
const GRACE_SECONDS = 3600;
/** Any other state is the end of the grace by `Clock.seconds()`, negated once the clock is known to be right. */
const UNTESTED = 0;
const RIGHT_FROM_THE_START = -1;

/**
 * The root zone's signatures are always current. If a verified one seems out of date before any has seemed current, the
 * clock is wrong. Dates are then ignored until one seems current: only once, and for an hour at most.
 */
export class SignatureDates {
  readonly #state: Int32Array;

  static allocate(): SharedArrayBuffer {
    return new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT);
  }

  constructor(
    memory: SharedArrayBuffer,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {
    this.#state = new Int32Array(memory);
  }

  get areIgnored(): boolean {
    return this.clock.seconds() < this.#state[0];
  }

  /** Whether dates were ignored at any time since `second`, which is by `Clock.seconds()`. */
  wereIgnoredSince(second: number): boolean {
    return second < Math.abs(this.#state[0]);
  }

  get isClockUntested(): boolean {
    return this.#state[0] === UNTESTED;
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

  /** Tests the clock against a verified signature of the root zone. */
  compareWithRoot(signature: Signature): void {
    const state = this.#state[0];
    if (state < 0) return;
    // A clock that needs the whole tolerance here would fail in zones that were signed more recently.
    const isAhead = ((signature.inception - this.#now) | 0) > MIN_EARLY_SECONDS;
    if (isAhead || this.secondsLeft(signature) < 0) this.#startGrace(signature);
    // The root's keys are signed for weeks at a time, and say less about the date than its other records.
    else if (signature.typeCovered !== RecordType.DNSKEY) this.#confirmClock(state);
  }

  /** Takes the clock as right, so that dates are never ignored. */
  trustClock(): void {
    this.#change(UNTESTED, RIGHT_FROM_THE_START);
  }

  #confirmClock(state: number): void {
    if (state === UNTESTED) this.#change(state, RIGHT_FROM_THE_START);
    else if (this.#change(state, -Math.min(state, this.clock.seconds() + 1)))
      this.log.notice("the clock now agrees with the root zone, so DNSSEC dates are checked");
  }

  #startGrace({ inception }: Signature): void {
    if (!this.#change(UNTESTED, this.clock.seconds() + GRACE_SECONDS)) return;
    this.log.warn(
      `this host's clock says ${dateOf(this.#now)}, but the root zone was signed on ${dateOf(inception)}; ` +
        "set it within an hour: until then DNSSEC dates are not checked, and after that signed names fail",
    );
  }

  /** False if another worker changed it first. */
  #change(from: number, to: number): boolean {
    return Atomics.compareExchange(this.#state, 0, from, to) === from;
  }

  get #now(): number {
    return Math.ceil(this.clock.wall() / 1000);
  }
}

export function dateOf(unixSeconds: number): string {
  return new Date(unixSeconds * 1000).toISOString().replace(".000", "");
}
