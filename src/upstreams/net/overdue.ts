/** The one rule for when a connection or a path has been quiet for too long. */

/** No reply is overdue before this, however near the server, since a recursive lookup often takes this long. */
const MIN_OVERDUE_MS = 300;
const OVERDUE_ROUND_TRIPS = 1.5;
/** Before a round trip has been measured, there may be a handshake to wait for. */
const UNMEASURED_OVERDUE_MS = 2000;
/** The share of the timeout after which a reply is overdue. Under half, so that a second try takes another way. */
export const OVERDUE_SHARE = 0.4;
/** How far one slow reply raises the estimate. */
const RISE = 1.1;

/**
 * The next estimate of a round trip, given a reply's time. A reply may also have waited for a lookup, so a quick
 * one is believed at once, and slow ones only when they keep coming. Zero stands for no estimate.
 */
export function nextRoundTrip(estimateMs: number, sampleMs: number): number {
  return estimateMs === 0 ? sampleMs : Math.min(sampleMs, RISE * estimateMs + 1);
}

/** How long a query with this timeout waits before its reply is overdue. */
export function overdueAfterMs(roundTripMs: number, timeoutMs: number): number {
  const least = Math.min(roundTripMs === 0 ? UNMEASURED_OVERDUE_MS : MIN_OVERDUE_MS, OVERDUE_SHARE * timeoutMs);
  return Math.min(timeoutMs, Math.max(least, OVERDUE_ROUND_TRIPS * roundTripMs));
}

/** Notices that nothing has arrived since a query that is now overdue was sent. Times are by `Clock.now()`. */
export class OverdueDetector {
  #overdueAt = Infinity;
  #roundTripMs = 0;

  isOverdue(now: number): boolean {
    return now >= this.#overdueAt;
  }

  sent(now: number, timeoutMs: number): void {
    if (this.#overdueAt === Infinity) this.#overdueAt = now + overdueAfterMs(this.#roundTripMs, timeoutMs);
  }

  /** A reply came, `elapsedMs` after its query. */
  replied(elapsedMs: number): void {
    this.#roundTripMs = nextRoundTrip(this.#roundTripMs, Math.max(elapsedMs, Number.MIN_VALUE));
    this.#overdueAt = Infinity;
  }

  /** Counts as overdue at once, such as after an error. */
  suspect(): void {
    this.#overdueAt = -Infinity;
  }
}
