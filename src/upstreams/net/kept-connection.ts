import type { Clock } from "../../system/clock.ts";
import { Header } from "../../wire/header.ts";
import { abortAll, type Channel, RoundTrips } from "./channel.ts";
import type { Exchange } from "./exchange.ts";
import { type Dial, StreamChannel } from "./stream-channel.ts";

const IDLE_MS = 20_000;
/** The current connection, and replaced ones whose queries may still be answered. */
const MAX_CONNECTIONS = 16;

/** A connection for DNS messages that is dialled on demand, and replaced when it closes or falls silent. */
export class KeptConnection {
  readonly #open = new Set<Channel>();
  readonly #resent = new WeakSet<Exchange>();
  readonly #roundTrips = new RoundTrips();
  #current: StreamChannel | undefined;
  #usedAt = 0;

  constructor(
    private readonly dial: Dial,
    private readonly clock: Clock,
  ) {}

  get isOpen(): boolean {
    return this.#current?.isUsable === true;
  }

  send(exchange: Exchange): void {
    if (this.#current?.silence.isSuspicious && this.#open.size < MAX_CONNECTIONS) this.#current.retire();
    if (!this.#current?.isUsable) {
      this.#current = new StreamChannel(this.dial, Header.Id, this.#open, (lost, cause) => this.#resend(lost, cause));
      this.#current.roundTrips = this.#roundTrips;
    }
    this.#usedAt = this.clock.now();
    this.#current.send(exchange);
  }

  maintain(): void {
    if (this.#current?.isUsable && this.clock.now() - this.#usedAt >= IDLE_MS) this.#current.retire();
  }

  close(): void {
    abortAll(this.#open);
  }

  /** A server may close a connection just as a query sets out on it (RFC 7766 §6.2.4). */
  #resend(exchange: Exchange, cause: Error): void {
    if (this.#resent.has(exchange)) return exchange.fail(cause);
    this.#resent.add(exchange);
    this.send(exchange);
  }
}
