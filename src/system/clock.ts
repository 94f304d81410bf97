import { libc } from "./libc.ts";

const CLOCK_MONOTONIC = 1;

/** `performance.now()` starts at zero in every thread. Adding this makes all threads agree. */
const threadStartMs = ((): number => {
  const time = new BigInt64Array(2);
  libc.clock_gettime(CLOCK_MONOTONIC, time);
  return Number(time[0]) * 1000 + Number(time[1]) / 1e6 - performance.now();
})();

const enum Skew {
  Steady,
  Wall,
}

/** The time, as every thread sees it. Tests move it through `memory` instead of sleeping. */
export class Clock {
  readonly #skewMs: Float64Array;

  constructor(readonly memory: SharedArrayBuffer = new SharedArrayBuffer(2 * Float64Array.BYTES_PER_ELEMENT)) {
    this.#skewMs = new Float64Array(memory);
  }

  /** Milliseconds that only go forward, whatever happens to the date. */
  now(): number {
    return performance.now() + threadStartMs + this.#skewMs[Skew.Steady];
  }

  /** `now()` in whole seconds, the unit of TTLs. */
  seconds(): number {
    return (this.now() / 1000) | 0;
  }

  /** Unix time in milliseconds. */
  wall(): number {
    return Date.now() + this.#skewMs[Skew.Wall];
  }

  advance(seconds: number): void {
    this.#skewMs[Skew.Steady] += seconds * 1000;
    this.#skewMs[Skew.Wall] += seconds * 1000;
  }

  /** Changes the date alone, as NTP does. */
  setWall(unixMs: number): void {
    this.#skewMs[Skew.Wall] = unixMs - Date.now();
  }
}
