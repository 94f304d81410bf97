/** Limits log lines that a client or a fault can cause at any rate. A period begins with its first line. */
export class Throttle {
  /** The lines offered in this period, admitted or not. */
  count = 0;
  #periodEnd = 0;

  constructor(
    private readonly linesPerPeriod: number,
    private readonly periodSeconds: number = 1,
  ) {}

  /** `now` is by `Clock.seconds()`. */
  admits(now: number): boolean {
    if (now >= this.#periodEnd) {
      this.#periodEnd = now + this.periodSeconds;
      this.count = 0;
    }
    return ++this.count <= this.linesPerPeriod;
  }
}
