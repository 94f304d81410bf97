const FREE = 0;
/** A holder keeps the lock for about a microsecond, unless it loses its core. */
const SPINS = 200;
const NAP_MS = 0.1;
const NAPS = 50;

/** A lock between threads that records its holder, so that it can be taken back from one that died. */
export class Lock {
  readonly #word: Int32Array;

  static allocate(): SharedArrayBuffer {
    return new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT);
  }

  constructor(memory: SharedArrayBuffer) {
    this.#word = new Int32Array(memory);
  }

  /** Gives up after a few milliseconds: no thread may stop answering because another has. `owner` is not zero. */
  acquire(owner: number): boolean {
    for (let tries = 0; tries < SPINS + NAPS; tries++) {
      const holder = Atomics.compareExchange(this.#word, 0, FREE, owner);
      if (holder === FREE) return true;
      if (tries >= SPINS) Atomics.wait(this.#word, 0, holder, NAP_MS);
    }
    return false;
  }

  /** Does nothing unless `owner` holds the lock. */
  release(owner: number): void {
    Atomics.compareExchange(this.#word, 0, owner, FREE);
  }
}
