/** Token buckets that all workers share. A bucket is one number, the time when it will be full again. */

const SETS = 16_384;
/** A set of four buckets fills one processor cache line. */
const WAYS = 4;

const enum Slot {
  Key,
  FullAt,
  Size,
}

const SET_SIZE = WAYS * Slot.Size;

export class Rate {
  /** How long one token takes to come back. */
  readonly tokenMs: number;
  /** How far from full a bucket can be and still hold a token. */
  readonly slackMs: number;

  constructor(perSecond: number, burst: number = perSecond) {
    this.tokenMs = 1000 / perSecond;
    this.slackMs = (burst - 1) * this.tokenMs;
  }
}

/** There is no lock. Workers that take from one bucket in the same instant may pay one token between them. */
export class Buckets {
  readonly #slots: Float64Array;

  static allocate(): SharedArrayBuffer {
    return new SharedArrayBuffer(SETS * SET_SIZE * Float64Array.BYTES_PER_ELEMENT);
  }

  constructor(memory: SharedArrayBuffer) {
    this.#slots = new Float64Array(memory);
  }

  /** Takes a token, if there is one. `key` is a hash. */
  take(key: number, rate: Rate, nowMs: number): boolean {
    const at = this.#find(key) + Slot.FullAt;
    const fullAt = this.#slots[at];
    if (fullAt - nowMs > rate.slackMs) return false;
    this.#slots[at] = (fullAt > nowMs ? fullAt : nowMs) + rate.tokenMs;
    return true;
  }

  /** A new key always gets a full bucket, in place of the one nearest to full. So a flooding client's is evicted last. */
  #find(key: number): number {
    const slots = this.#slots;
    const first = (key & (SETS - 1)) * SET_SIZE;
    let fullest = first;
    for (let at = first; at < first + SET_SIZE; at += Slot.Size) {
      if (slots[at + Slot.Key] === key) return at;
      if (slots[at + Slot.FullAt] < slots[fullest + Slot.FullAt]) fullest = at;
    }
    slots[fullest + Slot.Key] = key;
    slots[fullest + Slot.FullAt] = 0;
    return fullest;
  }
}
