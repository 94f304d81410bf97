import type { Clock } from "../../system/clock.ts";

const BUSY_GAP_MS = 1;
const MAX_REUSES = 15;

/** Reading the clock costs more than all the rest of the rate limit, so queries that arrive together share a reading. */
export class RecentTime {
  #ms = 0;
  #second = 0;
  #reuses = 0;

  constructor(private readonly clock: Clock) {}

  /** `second` is when the query arrived. No reading outlives its second. */
  roughly(second: number): number {
    if (second === this.#second && this.#reuses-- > 0) return this.#ms;
    this.#second = second;
    return this.exactly();
  }

  exactly(): number {
    const ms = this.clock.now();
    this.#reuses = ms - this.#ms < BUSY_GAP_MS ? MAX_REUSES : 0;
    return (this.#ms = ms);
  }
}
