/** DoH that prefers HTTP/3, with HTTP/2 to fall back on. */
import { Timed } from "../../system/deadlines.ts";
import type { DohTransport } from "../doh/transport.ts";
import { OVERDUE_SHARE } from "../net/overdue.ts";
import type { HttpsTarget } from "../server.ts";
import { ENDED, type Exchange, type Pending, Throttled, Transport, type TransportContext } from "../transport.ts";
import { Http3Transport } from "./http3.ts";
import { quicLimit } from "./limits.ts";

const SUSPEND_MS = 30 * 60_000;

export class Http3Upgrade extends Transport {
  readonly http3: Http3Transport;
  /** Counts the replies that came by HTTP/3. */
  replies = 0;
  isClosed = false;
  #suspendedUntil: number;

  constructor(
    private readonly target: HttpsTarget,
    private readonly context: TransportContext<"workers">,
    readonly http2: DohTransport,
  ) {
    super();
    this.http3 = new Http3Transport({ ...target, protocol: "h3" }, context);
    // QUIC would go around a proxy.
    const isPossible = target.proxy === undefined && quicLimit(target, "HTTP/3") === undefined;
    this.#suspendedUntil = isPossible ? -Infinity : Infinity;
  }

  send(exchange: Exchange): Pending {
    const { target, http2, http3 } = this;
    // A pause applies to the whole server, so the query goes to the paused transport, which refuses it.
    if (http3.isPaused) return http3.send(exchange);
    const isWanted = target.http3 === "first" || (target.http3 === "offered" && http2.offersHttp3);
    if (isWanted && !this.#isSuspended && http3.hasRoom && !http2.isPaused) return new Http3First(this, exchange);
    return http2.send(exchange);
  }

  maintain(): void {
    this.http2.maintain();
    this.http3.maintain();
  }

  close(): void {
    this.isClosed = true;
    this.http2.close();
    this.http3.close();
  }

  suspend(cause: string): void {
    if (this.#isSuspended) return;
    const { clock, log, name } = this.context;
    this.#suspendedUntil = clock.now() + SUSPEND_MS;
    log.info(`${name}: using HTTP/2 for ${SUSPEND_MS / 60_000} minutes, as HTTP/3 failed: ${cause}`);
  }

  get #isSuspended(): boolean {
    return this.context.clock.now() < this.#suspendedUntil;
  }
}

/** A query that takes HTTP/2 as well when HTTP/3 fails or is late. A late HTTP/3 reply still counts. */
class Http3First extends Timed implements Pending {
  readonly #repliesBefore: number;
  #viaHttp3 = ENDED;
  #viaHttp2: Pending | undefined;
  #failures = 0;

  constructor(
    private readonly upgrade: Http3Upgrade,
    private readonly exchange: Exchange,
  ) {
    super();
    const { query, timeoutMs } = exchange;
    const { deadlines } = upgrade.http3;
    this.#repliesBefore = upgrade.replies;
    // Far longer than a connection is given, since one slow name must not suspend HTTP/3.
    deadlines.set(this, deadlines.clock.now() + OVERDUE_SHARE * timeoutMs);
    const succeed = (reply: Uint8Array): void => {
      upgrade.replies++;
      this.#succeed(reply);
    };
    this.#viaHttp3 = upgrade.http3.send({ query, timeoutMs, succeed, fail: (error) => this.#onHttp3Failure(error) });
  }

  repeat(): void {
    (this.#viaHttp2 ?? this.#viaHttp3).repeat();
  }

  cancel(): void {
    this.upgrade.http3.deadlines.clear(this);
    this.#viaHttp3.cancel();
    this.#viaHttp2?.cancel();
  }

  onDue(): void {
    if (this.upgrade.replies === this.#repliesBefore) this.upgrade.suspend("it is silent");
    if (!this.upgrade.http3.isPaused) this.#askHttp2();
  }

  #onHttp3Failure(error: Error): void {
    this.upgrade.http3.deadlines.clear(this);
    if (this.upgrade.isClosed || error instanceof Throttled) {
      this.cancel();
      return this.exchange.fail(error);
    }
    this.upgrade.suspend(error.message);
    this.#fail(error);
    this.#askHttp2();
  }

  #askHttp2(): void {
    const { query, timeoutMs } = this.exchange;
    this.#viaHttp2 ??= this.upgrade.http2.send({
      query,
      timeoutMs,
      succeed: (reply) => this.#succeed(reply),
      fail: (error) => this.#fail(error),
    });
  }

  #succeed(reply: Uint8Array): void {
    this.cancel();
    this.exchange.succeed(reply);
  }

  #fail(error: Error): void {
    if (++this.#failures === 2) this.exchange.fail(error);
  }
}
