import type { ResourceRecord } from "../wire/message.ts";

const MAX_BYTES = 8 << 20;
/** Estimates of what the objects take, with an encoded answer. */
const NAME_BYTES = 500;
const RECORD_BYTES = 300;

/** Bounds what one worker keeps of the names that it has decoded from the zones' tables, and of their answers. */
export class MemoryBudget {
  #bytes = 0;

  get isExceeded(): boolean {
    return this.#bytes > MAX_BYTES;
  }

  charge(records: ResourceRecord[]): void {
    this.#bytes += records.reduce((sum, { data }) => sum + RECORD_BYTES + 2 * data.length, NAME_BYTES);
  }

  reset(): void {
    this.#bytes = 0;
  }
}
