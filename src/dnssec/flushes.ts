/** Tells each worker that the cache was flushed, so that it forgets what it keeps for itself. */
export class Flushes {
  readonly #count: Int32Array;
  #seen = 0;

  static allocate(): SharedArrayBuffer {
    return new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT);
  }

  constructor(memory: SharedArrayBuffer) {
    this.#count = new Int32Array(memory);
  }

  announce(): void {
    Atomics.add(this.#count, 0, 1);
  }

  happenedSinceLastCall(): boolean {
    const seen = this.#seen;
    this.#seen = Atomics.load(this.#count, 0);
    return this.#seen !== seen;
  }
}
