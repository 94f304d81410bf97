import { CLOCK_MONOTONIC, libc } from "./libc.ts";

/** Like `CLOCK_MONOTONIC`, but it runs on while the machine is suspended. */
const CLOCK_BOOTTIME = 7;
/** Two readings of the gap between those clocks differ a little even without a suspension. */
const LEAST_SUSPENSION_MS = 100;

const timespec = new BigInt64Array(2);

function readMs(clock: number): number {
  libc.clock_gettime(clock, timespec);
  return Number(timespec[0]) * 1000 + Number(timespec[1]) / 1e6;
}

/** `performance.now()` starts at zero in every thread. Adding this makes all threads agree. */
const threadStartMs = readMs(CLOCK_MONOTONIC) - performance.now();

const enum Skew {
  Steady,
  Wall,
  Suspended,
  Count,
}

/** The time, as every thread sees it. Tests move it through `memory` instead of sleeping. */
export class Clock {
  readonly #skewMs: Float64Array;

  constructor(readonly memory: SharedArrayBuffer = new SharedArrayBuffer(Skew.Count * Float64Array.BYTES_PER_ELEMENT)) {
    this.#skewMs = new Float64Array(memory);
    this.maintain();
  }

  /** Catches up with time spent suspended. That takes calls into libc, which `now()` cannot afford. */
  maintain(): void {
    const suspendedMs = this.suspendedMs();
    if (suspendedMs > this.#skewMs[Skew.Suspended] + LEAST_SUSPENSION_MS) this.#skewMs[Skew.Suspended] = suspendedMs;
  }

  /** Since boot. In this order, a delay between the two readings cannot pass for a suspension. */
  protected suspendedMs(): number {
    return readMs(CLOCK_BOOTTIME) - readMs(CLOCK_MONOTONIC);
  }

  /** Milliseconds that only go forward, whatever happens to the date. */
  now(): number {
    return performance.now() + threadStartMs + this.#skewMs[Skew.Suspended] + this.#skewMs[Skew.Steady];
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
