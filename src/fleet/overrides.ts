import * as v from "valibot";
import type { Log } from "../observe/log.ts";
import { mergeRecords, OVERRIDE_RECORDS, type OverrideRecord, type Overrides } from "../policy/blocking/overrides.ts";
import type { RedisValue } from "./value.ts";

const MAX_TEXT_LENGTH = 8 << 20;
const STORED = v.pipe(v.string(), v.maxLength(MAX_TEXT_LENGTH), v.parseJson(), OVERRIDE_RECORDS);

const encode = (records: OverrideRecord[]): string | undefined =>
  records.length === 0 ? undefined : JSON.stringify(records);

/** The overrides, merged name by name, so that changes made on different instances are all kept. */
export class SharedOverrides {
  constructor(
    private readonly register: RedisValue,
    private readonly overrides: Overrides,
    private readonly log: Log,
  ) {}

  async reconcile(): Promise<void> {
    if (await this.register.holds(encode(this.overrides.records))) return;
    const { merged } = await this.register.change((stored) => {
      const records = mergeRecords(this.overrides.records, this.#decode(stored));
      return { merged: records, text: JSON.stringify(records) };
    });
    await this.overrides.merge(merged);
  }

  #decode(stored: string | undefined): OverrideRecord[] {
    if (stored === undefined) return [];
    const { success, output } = v.safeParse(STORED, stored);
    if (success) return output;
    this.log.warn(`replacing ${this.register.key} in Redis: it is damaged`);
    return [];
  }
}
