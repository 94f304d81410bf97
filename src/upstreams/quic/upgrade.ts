/** DoH that prefers HTTP/3, with HTTP/2 to fall back on. */
import { messageOf } from "../../system/errors.ts";
import type { DohTransport } from "../doh/transport.ts";
import type { HttpsTarget } from "../server.ts";
import { ENDED, type Exchange, type Pending, Transport, type TransportContext } from "../transport.ts";
import { Http3Transport } from "./http3.ts";
import { http3Limit } from "./limits.ts";

const SUSPEND_MS = 30 * 60_000;
/** How much of its time a query gives HTTP/3 alone. Under a half, where the caller retries. */
const PATIENCE_SHARE = 0.4;

export class Http3Upgrade extends Transport {
  readonly #target: HttpsTarget;
  readonly #context: TransportContext<"workers">;
  readonly #http2: DohTransport;
  readonly #http3: Http3Transport;
  #suspendedUntil: number;
  #replies = 0;
  #closed = false;

  constructor(target: HttpsTarget, context: TransportContext<"workers">, http2: DohTransport) {
    super();
    this.#target = target;
    this.#context = context;
    this.#http2 = http2;
    this.#http3 = new Http3Transport({ ...target, protocol: "h3" }, context);
    // QUIC would go around a proxy.
    const isPossible = target.proxy === undefined && http3Limit(target) === undefined;
    this.#suspendedUntil = isPossible ? -Infinity : Infinity;
  }

  send(exchange: Exchange): Pending {
    this.exchange(exchange.query, exchange.timeoutMs).then(
      (reply) => exchange.succeed(reply),
      (error: Error) => exchange.fail(error),
    );
    return ENDED;
  }

  override exchange(query: Uint8Array, timeoutMs: number): Promise<Uint8Array> {
    const isWanted = this.#target.http3 === "first" || (this.#target.http3 === "offered" && this.#http2.offersHttp3);
    if (isWanted && !this.#isSuspended && this.#http3.hasRoom) return this.#tryHttp3(query, timeoutMs);
    return this.#http2.exchange(query, timeoutMs);
  }

  maintain(): void {
    this.#http2.maintain();
    this.#http3.maintain();
  }

  close(): void {
    this.#closed = true;
    this.#http2.close();
    this.#http3.close();
  }

  get #isSuspended(): boolean {
    return this.#context.clock.now() < this.#suspendedUntil;
  }

  /** A late HTTP/3 reply still counts, so that a slow name keeps its whole timeout. */
  async #tryHttp3(query: Uint8Array, timeoutMs: number): Promise<Uint8Array> {
    const startedAt = performance.now();
    const repliesBefore = this.#replies;
    const viaHttp3 = this.#http3.exchange(query, timeoutMs).then((reply) => {
      this.#replies++;
      return reply;
    });
    const silence = Promise.withResolvers<undefined>();
    const timer = setTimeout(silence.resolve, PATIENCE_SHARE * timeoutMs);
    try {
      const reply = await Promise.race([viaHttp3, silence.promise]);
      if (reply !== undefined) return reply;
      if (this.#replies === repliesBefore) this.#suspend("it is silent");
    } catch (error) {
      if (this.#closed) throw error;
      this.#suspend(messageOf(error));
    } finally {
      clearTimeout(timer);
    }
    const viaHttp2 = this.#http2.exchange(query, Math.max(1, startedAt + timeoutMs - performance.now()));
    return Promise.any([viaHttp3, viaHttp2]).catch(() => viaHttp2);
  }

  #suspend(cause: string): void {
    if (this.#isSuspended) return;
    const { clock, log, name } = this.#context;
    this.#suspendedUntil = clock.now() + SUSPEND_MS;
    log.info(`${name}: using HTTP/2 for ${SUSPEND_MS / 60_000} minutes, as HTTP/3 failed: ${cause}`);
  }
}
