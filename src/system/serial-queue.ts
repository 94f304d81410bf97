/** Runs asynchronous jobs one at a time, in the order in which they were added. */
export class SerialQueue {
  /** The jobs that are running or waiting. */
  length = 0;
  /** Resolves once the jobs added so far have ended, whether or not they failed. */
  settled: Promise<void> = Promise.resolve();
  readonly #onEnd = (): void => void this.length--;

  run<Result>(job: () => Result | Promise<Result>): Promise<Result> {
    const result = this.settled.then(job);
    this.length++;
    this.settled = result.then(this.#onEnd, this.#onEnd);
    return result;
  }

  /** Gives a function that adds `job`, unless it is already waiting. Calls during one run thus share the next. */
  coalesce<Result>(job: () => Promise<Result>): () => Promise<Result> {
    let waiting: Promise<Result> | undefined;
    const start = (): Promise<Result> => {
      waiting = undefined;
      return job();
    };
    return () => (waiting ??= this.run(start));
  }
}
