/** One connection from its opening to its end: the requests on it, and what they tell of its health. */
import type { Clock } from "../../system/clock.ts";
import { IntMap } from "../../system/int-map.ts";
import { RoundTrips } from "../net/channel.ts";
import type { Call, Connection, HttpRequest, HttpResponse } from "./http.ts";

/** Under a half, so that the caller's retry at half of the timeout finds the connection already given up, unless it is distant. */
const STALL_SHARE = 0.4;
/** A handshake takes three round trips to a query's one. It may go on for the sake of later queries. */
const HANDSHAKE_TIMEOUTS = 3;
/** However long the timeout is, this much silence ends the trust in a connection. */
const MAX_SILENCE_MS = 15_000;
const MAX_CALLS = 4096;

/** Everything that it opens must end when `closed` is aborted. */
export type Opener = (closed: AbortSignal) => Promise<Connection>;

export class Link {
  /** Whether it has ever delivered a response. */
  proven = false;
  heardAt: number;
  /** A retired link takes no new requests, and closes when its last one ends. */
  #retired = false;
  #stallsAt = Infinity;
  #lastId = 0;
  #connection: Connection | undefined;
  readonly #opening: Promise<Connection>;
  readonly #closer = new AbortController();
  readonly #calls = new IntMap<TimedCall>();
  readonly #roundTrips = new RoundTrips();

  constructor(
    open: Opener,
    readonly clock: Clock,
    /** Told of each response that arrives while it is retired. */
    readonly onLateResponse: () => void,
  ) {
    this.heardAt = clock.now();
    this.#opening = open(this.#closer.signal).then((connection) => (this.#connection = connection));
  }

  get idle(): boolean {
    return this.#calls.size === 0;
  }

  get closed(): boolean {
    return this.#closer.signal.aborted;
  }

  /** Whether a request has waited for much of its time and longer than is usual, with nothing arriving since. */
  hasStalled(now: number): boolean {
    return now >= this.#stallsAt;
  }

  isUsable(now: number): boolean {
    return !this.hasStalled(now) && now - this.heardAt < MAX_SILENCE_MS && this.#connection?.usable !== false;
  }

  send(request: HttpRequest, timeoutMs: number, now: number): Promise<HttpResponse> {
    if (this.#calls.size >= MAX_CALLS) return Promise.reject(new Error(`${MAX_CALLS} queries are already waiting`));
    const graceMs = !this.proven && this.idle ? (HANDSHAKE_TIMEOUTS - 1) * timeoutMs : 0;
    const call = new TimedCall(++this.#lastId, request, now, timeoutMs, graceMs, this.#onEnd);
    this.#calls.set(call.id, call);
    const patienceMs = Math.max(STALL_SHARE * timeoutMs, Math.min(this.#roundTrips.overdueMs, timeoutMs));
    this.#stallsAt = Math.min(this.#stallsAt, now + patienceMs);
    if (this.#connection !== undefined) call.start(this.#connection);
    else this.#opening.then((connection) => call.start(connection)).catch((error: unknown) => call.fail(error));
    return call.outcome.promise;
  }

  retire(): void {
    this.#retired = true;
    if (this.idle) this.#closer.abort();
  }

  reinstate(): void {
    this.#retired = false;
  }

  close(): void {
    for (const [, call] of this.#calls.entries()) call.fail("the transport is closed");
    this.#closer.abort();
  }

  readonly #onEnd = (call: TimedCall, answered: boolean): void => {
    this.#calls.delete(call.id);
    if (answered) {
      this.proven = true;
      this.heardAt = this.clock.now();
      this.#roundTrips.record(this.heardAt - call.sentAt);
      this.#stallsAt = Infinity;
      if (this.#retired) this.onLateResponse();
    } else if (!this.proven) this.#stallsAt = -Infinity;
    if (this.#retired && this.idle) this.#closer.abort();
  };
}

/** Rejects at the timeout, and stops the request `graceMs` after that. */
class TimedCall implements Call {
  cancel: (() => void) | undefined;
  readonly outcome = Promise.withResolvers<HttpResponse>();
  #timer: Timer | undefined;

  constructor(
    readonly id: number,
    readonly request: HttpRequest,
    readonly sentAt: number,
    timeoutMs: number,
    graceMs: number,
    readonly onEnd: (call: TimedCall, answered: boolean) => void,
  ) {
    this.#timer = setTimeout(() => {
      const error = new Error(`no reply within ${Math.round(timeoutMs)} ms`);
      if (graceMs === 0) return this.fail(error);
      this.outcome.reject(error);
      this.#timer = setTimeout(() => this.fail(error), graceMs);
    }, timeoutMs);
  }

  start(connection: Connection): void {
    try {
      if (this.#timer !== undefined) connection.send(this);
    } catch (error) {
      this.fail(error);
    }
  }

  succeed(response: HttpResponse): void {
    if (!this.#stopTimer()) return;
    this.outcome.resolve(response);
    this.onEnd(this, true);
  }

  fail(error: unknown): void {
    if (!this.#stopTimer()) return;
    this.outcome.reject(error instanceof Error ? error : new Error(String(error)));
    this.cancel?.();
    this.onEnd(this, false);
  }

  /** False if the call had already ended. */
  #stopTimer(): boolean {
    if (this.#timer === undefined) return false;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    return true;
  }
}
