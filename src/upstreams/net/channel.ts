import { IntMap } from "../../system/int-map.ts";
import { randomU16 } from "../../system/random.ts";
import { readU16 } from "../../wire/bytes.ts";
import { type Exchange, TimedOut } from "./exchange.ts";

/** An eighth of all tags, so that a free one is soon drawn. */
const MAX_PENDING = 8192;

/** The weight of the newest round trip: one slow lookup must not hide a dead path for long. */
const SMOOTHING = 1 / 4;
const OVERDUE_ROUND_TRIPS = 1.5;

/** How long a server takes to reply, so that a distant one is not taken for a silent one. */
export class RoundTrips {
  #smoothedMs = 0;

  /** No reply is late before this. It is 0 until one has come. */
  get overdueMs(): number {
    return OVERDUE_ROUND_TRIPS * this.#smoothedMs;
  }

  record(ms: number): void {
    this.#smoothedMs += (ms - this.#smoothedMs) * (this.#smoothedMs === 0 ? 1 : SMOOTHING);
  }
}

/** A socket and the queries pending on it. One timer serves them all. */
export abstract class Channel {
  /** Its owner may put here one that outlasts the channel. */
  roundTrips = new RoundTrips();
  #pending = new IntMap<Exchange>();
  readonly #tagAt: number;
  readonly #siblings: Set<Channel>;
  #timer: Timer | undefined;
  #timerAt = Infinity;
  /** One exchange at a time is timed, which is sample enough. */
  #timed: Exchange | undefined;
  #timedFrom = 0;
  #state: "usable" | "retired" | "closed" = "usable";

  /** `tagAt` is where a reply echoes its query's tag. The channel is among `siblings` until it closes. */
  constructor(tagAt: number, siblings: Set<Channel>) {
    this.#tagAt = tagAt;
    this.#siblings = siblings.add(this);
  }

  get isUsable(): boolean {
    return this.#state === "usable";
  }

  protected get isClosed(): boolean {
    return this.#state === "closed";
  }

  send(exchange: Exchange): void {
    if (this.#pending.size >= MAX_PENDING) return exchange.fail(new Error("too many queries are waiting"));
    let tag = randomU16();
    while (this.#pending.get(tag) !== undefined) tag = randomU16();
    const packet = exchange.encode(tag);
    this.#pending.set(tag, exchange);
    if (this.#timed === undefined) {
      this.#timed = exchange;
      this.#timedFrom = performance.now();
    }
    if (exchange.deadline < this.#timerAt) this.#wakeAt(exchange.deadline);
    this.write(packet);
  }

  /** Closes once the pending queries have ended. */
  retire(): void {
    if (this.isUsable) this.#state = "retired";
    this.#closeIfDone();
  }

  /** Closes now, and fails the pending queries. */
  abort(error: Error): void {
    for (const exchange of this.close()) exchange.fail(error);
  }

  protected abstract write(packet: Uint8Array): void;

  protected abstract release(): void;

  protected deliver(message: Uint8Array): void {
    const tag = readU16(message, this.#tagAt);
    const exchange = this.#pending.get(tag);
    if (!exchange?.accept(message)) return;
    if (exchange === this.#timed) {
      this.roundTrips.record(performance.now() - this.#timedFrom);
      this.#timed = undefined;
    }
    this.#pending.delete(tag);
    this.#closeIfDone();
  }

  /** Returns the queries that were still pending. */
  protected close(): Exchange[] {
    if (this.isClosed) return [];
    const unanswered = this.#pending.entries().map(([, exchange]) => exchange);
    this.#state = "closed";
    this.#pending = new IntMap();
    this.#siblings.delete(this);
    clearTimeout(this.#timer);
    this.release();
    return unanswered;
  }

  #closeIfDone(): void {
    if (this.#state === "retired" && this.#pending.size === 0) this.close();
  }

  #wakeAt(time: number): void {
    clearTimeout(this.#timer);
    this.#timerAt = time;
    this.#timer = setTimeout(() => this.#expire(), Math.max(1, time - performance.now()));
  }

  #expire(): void {
    const now = performance.now();
    let earliest = (this.#timerAt = Infinity);
    for (const [tag, exchange] of this.#pending.entries()) {
      // An earlier failure may have closed the channel, which fails all the rest.
      if (this.isClosed) return;
      if (exchange.deadline > now) {
        earliest = Math.min(earliest, exchange.deadline);
      } else {
        this.#pending.delete(tag);
        if (exchange === this.#timed) this.#timed = undefined;
        exchange.fail(new TimedOut());
      }
    }
    if (earliest < this.#timerAt && !this.isClosed) this.#wakeAt(earliest);
    this.#closeIfDone();
  }
}

export function abortAll(channels: Set<Channel>): void {
  for (const channel of channels) channel.abort(new Error("the transport was closed"));
}
