/** Tells a worker that another is already asking the upstreams the same question. */

const CLAIMS = 65_536;
const FREE = 0;
/** A claim is the high bits of the key's hash and, in the low ones, the number of the thread that holds it. */
const OWNER_MASK = 0xff;

export class Claims {
  readonly #words: Int32Array;

  static allocate(): SharedArrayBuffer {
    return new SharedArrayBuffer(CLAIMS * Int32Array.BYTES_PER_ELEMENT);
  }

  /** `owner` is this thread's number, from 1. */
  constructor(
    memory: SharedArrayBuffer,
    readonly owner: number,
  ) {
    this.#words = new Int32Array(memory);
  }

  /**
   * If another thread has claimed this hash, returns a promise that it has finished or `timeoutMs` has passed.
   * Otherwise the caller asks, and then calls `release`. If another hash has the place, no claim is recorded.
   */
  claim(hash: number, timeoutMs: number): Promise<unknown> | undefined {
    const place = placeOf(hash);
    const mine = this.#claimOn(hash);
    const held = Atomics.compareExchange(this.#words, place, FREE, mine);
    if (held === FREE || held === mine || ((held ^ mine) & ~OWNER_MASK) !== 0) return undefined;
    return Promise.resolve(Atomics.waitAsync(this.#words, place, held, timeoutMs).value);
  }

  release(hash: number): void {
    this.#free(placeOf(hash), this.#claimOn(hash));
  }

  /** Frees whatever a dead thread had claimed, and wakes those who waited for it. */
  releaseAll(): void {
    this.#words.forEach((held, place) => {
      if ((held & OWNER_MASK) === this.owner) this.#free(place, held);
    });
  }

  #free(place: number, claim: number): void {
    if (Atomics.compareExchange(this.#words, place, claim, FREE) === claim) Atomics.notify(this.#words, place);
  }

  #claimOn(hash: number): number {
    return (hash & ~OWNER_MASK) | this.owner;
  }
}

function placeOf(hash: number): number {
  return (hash >>> 1) % CLAIMS;
}
