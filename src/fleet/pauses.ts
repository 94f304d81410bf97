import * as v from "valibot";
import type { Log } from "../observe/log.ts";
import { PAUSE_RECORD, type PauseRecord, type Pauses } from "../policy/blocking/pauses.ts";
import type { RedisValue } from "./value.ts";

const MAX_TEXT_LENGTH = 1 << 20;

const STORED = v.pipe(v.string(), v.maxLength(MAX_TEXT_LENGTH), v.parseJson(), PAUSE_RECORD);

/** The blocking pauses, as one value of which the latest wins. */
export class SharedPauses {
  constructor(
    private readonly register: RedisValue,
    private readonly pauses: Pauses,
    private readonly log: Log,
  ) {}

  async reconcile(): Promise<void> {
    if (await this.register.holds(JSON.stringify(this.pauses.record))) return;
    const { winner } = await this.register.change((stored) => {
      const theirs = this.#decode(stored);
      const later = theirs !== undefined && this.#yieldsTo(theirs) ? theirs : this.pauses.record;
      return { winner: later, text: JSON.stringify(later) };
    });
    // There may have been a change here in the meantime.
    if (winner !== this.pauses.record && this.#yieldsTo(winner)) await this.pauses.adopt(winner);
  }

  #yieldsTo({ at }: PauseRecord): boolean {
    return at >= this.pauses.record.at;
  }

  #decode(stored: string | undefined): PauseRecord | undefined {
    if (stored === undefined) return undefined;
    const { success, output } = v.safeParse(STORED, stored);
    if (success) return output;
    this.log.warn(`replacing ${this.register.key} in Redis: it is damaged`);
    return undefined;
  }
}
