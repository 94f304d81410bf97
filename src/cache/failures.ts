/** Questions that no upstream could answer lately (RFC 9520). */
import type { Clock } from "../system/clock.ts";

/** RFC 8767 §5: for this long after a failure, nobody waits for a name that has a stale answer. */
export const FAILURE_RECHECK_SECONDS = 30;
/** A newer failure may take an older one's place, which only costs that one an early retry. */
const PLACES = 16_384;

const enum Word {
  Hash,
  FailedAt,
  /** 1 if an upstream said that validation failed. */
  Bogus,
  Count,
}

/** Shared by all workers, by key hash. It is kept outside the cache, so that a failure never evicts a stale answer. */
export class Failures {
  readonly #words: Int32Array;

  static allocate(): SharedArrayBuffer {
    return new SharedArrayBuffer(PLACES * Word.Count * Int32Array.BYTES_PER_ELEMENT);
  }

  constructor(
    memory: SharedArrayBuffer,
    private readonly clock: Clock,
  ) {
    this.#words = new Int32Array(memory);
  }

  note(hash: number, failed: boolean, isBogus: boolean): void {
    const at = placeOf(hash);
    if (failed) this.#words.set([hash, this.clock.seconds(), Number(isBogus)], at);
    else if (this.#words[at + Word.Hash] === hash) this.#words[at + Word.Hash] = 0;
  }

  failedWithin(hash: number, seconds: number): boolean {
    const at = placeOf(hash);
    return this.#words[at + Word.Hash] === hash && this.clock.seconds() - this.#words[at + Word.FailedAt] < seconds;
  }

  /** Meaningful only if `failedWithin` is true. */
  wasBogus(hash: number): boolean {
    return this.#words[placeOf(hash) + Word.Bogus] === 1;
  }
}

function placeOf(hash: number): number {
  return ((hash >>> 1) % PLACES) * Word.Count;
}
