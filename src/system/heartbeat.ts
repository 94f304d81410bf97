const enum Word {
  Beat,
  /** One more than the task's number, so that fresh memory means none. */
  Task,
  Count,
}

/** Shows the main thread that a worker is running and, if it is stuck, in which plugin (its `task`). */
export class Heartbeat {
  readonly #words: Int32Array;

  static allocate(): SharedArrayBuffer {
    return new SharedArrayBuffer(Word.Count * Int32Array.BYTES_PER_ELEMENT);
  }

  constructor(memory: SharedArrayBuffer) {
    this.#words = new Int32Array(memory);
  }

  beat(): void {
    Atomics.store(this.#words, Word.Beat, 1);
  }

  /** Whether there has been a beat since the last call. */
  take(): boolean {
    return Atomics.exchange(this.#words, Word.Beat, 0) === 1;
  }

  enter(task: number): void {
    Atomics.store(this.#words, Word.Task, task + 1);
  }

  leave(): void {
    Atomics.store(this.#words, Word.Task, 0);
  }

  /** The task that was entered and not left, or -1. */
  get task(): number {
    return Atomics.load(this.#words, Word.Task) - 1;
  }
}
