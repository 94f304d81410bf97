import * as v from "valibot";
import type { Log } from "../../observe/log.ts";
import type { Pauses } from "../../policy/blocking/pauses.ts";
import type { Clock } from "../../system/clock.ts";
import type { Register } from "./register.ts";

const MAX_TEXT_LENGTH = 1 << 20;

const CHANGE = v.object({
  /** Unix milliseconds. */
  at: v.pipe(v.number(), v.safeInteger()),
  pauses: v.array(v.object({ group: v.string(), until: v.nullable(v.number()) })),
});
const STORED = v.pipe(v.string(), v.maxLength(MAX_TEXT_LENGTH), v.parseJson(), CHANGE);

type Change = v.InferOutput<typeof CHANGE>;

/** The blocking pauses, as one value of which the latest wins. */
export class SharedPauses {
  #latest: Change | undefined;

  constructor(
    private readonly register: Register,
    private readonly pauses: Pauses,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {}

  /** A change is later than any that was known here, even if this host's clock is behind. */
  note(pauses: Change["pauses"]): void {
    this.#latest = { at: Math.max(Math.floor(this.clock.wall()), (this.#latest?.at ?? 0) + 1), pauses };
  }

  async reconcile(): Promise<void> {
    if (await this.register.holds(JSON.stringify(this.#latest))) return;
    const { winner } = await this.register.change((stored) => {
      const theirs = this.#decode(stored);
      const later = theirs !== undefined && this.#yieldsTo(theirs) ? theirs : this.#latest;
      return { winner: later, text: JSON.stringify(later ?? { at: 0, pauses: [] }) };
    });
    // There may have been a change here in the meantime.
    if (winner === undefined || winner === this.#latest || !this.#yieldsTo(winner)) return;
    this.#latest = winner;
    await this.pauses.adopt(winner.pauses);
  }

  #yieldsTo({ at }: Change): boolean {
    return this.#latest === undefined || at >= this.#latest.at;
  }

  #decode(stored: string | undefined): Change | undefined {
    if (stored === undefined) return undefined;
    const { success, output } = v.safeParse(STORED, stored);
    if (success) return output;
    this.log.warn(`replacing ${this.register.key} in Redis: it is damaged`);
    return undefined;
  }
}
