/** One query on its way through a channel. Its times are `performance.now()`, the clock that timers run on. */
export interface Exchange {
  readonly deadline: number;
  /** The bytes to send, marked with the 16-bit `tag` that the reply will echo. */
  encode(tag: number): Uint8Array;
  /** Offers a message that bears the tag. False means that it is not the reply, and the wait goes on. */
  accept(message: Uint8Array): boolean;
  fail(error: Error): void;
}

export class TimedOut extends Error {
  constructor() {
    super("timed out");
  }
}

export class Truncated extends Error {
  constructor() {
    super("the answer was truncated even over TCP");
  }
}

export class EmptyReply extends Error {
  constructor() {
    super("the server sent an empty message");
  }
}

/** Less than half, so that the caller's second try already goes another way. */
export const PATIENCE = 0.4;

/** Notices a path that has delivered nothing since a query that is now overdue was sent. */
export class Silence {
  #overdueAt = Infinity;

  get isSuspicious(): boolean {
    return performance.now() >= this.#overdueAt;
  }

  /** `overdueMs` lengthens the patience for a server that is known to be distant. */
  expect(deadline: number, overdueMs: number = 0): void {
    const now = performance.now();
    const patienceMs = Math.max(PATIENCE * (deadline - now), overdueMs);
    this.#overdueAt = Math.min(this.#overdueAt, now + patienceMs, deadline);
  }

  suspect(): void {
    this.#overdueAt = 0;
  }

  end(): void {
    this.#overdueAt = Infinity;
  }
}
