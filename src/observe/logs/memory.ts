/** The memory through which workers pass records to the log thread. Pages that are never touched cost nothing. */
import { LogRing } from "./ring.ts";

export interface LogMemory {
  /** One for each worker. */
  rings: SharedArrayBuffer[];
  /** One 64-bit count of the lines that were lost. */
  dropped: SharedArrayBuffer;
}

export function allocateLogs(workers: number): LogMemory {
  return {
    rings: Array.from({ length: workers }, () => LogRing.allocate()),
    dropped: new SharedArrayBuffer(BigInt64Array.BYTES_PER_ELEMENT),
  };
}

export class DroppedLines {
  readonly #count: BigInt64Array;

  constructor(memory: LogMemory) {
    this.#count = new BigInt64Array(memory.dropped);
  }

  get total(): number {
    return Number(Atomics.load(this.#count, 0));
  }

  add(lines: number): void {
    Atomics.add(this.#count, 0, BigInt(lines));
  }
}
