/** DNS over TLS (RFC 7858): padded queries, pipelined on one connection that is kept while the server is in use. */
import type { Duplex } from "node:stream";
import { padQuery } from "../wire/edns.ts";
import { isTruncated } from "../wire/header.ts";
import { DnsExchange } from "./net/dns-exchange.ts";
import { Truncated } from "./net/exchange.ts";
import { KeptConnection } from "./net/kept-connection.ts";
import { isProbe, KEEP_WARM_MS, PROBE, PROBE_AFTER_MS, PROBE_TIMEOUT_MS } from "./net/warmth.ts";
import type { TlsTarget } from "./server.ts";
import { addressOf } from "./tls/address.ts";
import { dialTls } from "./tls/connect.ts";
import { ENDED, type Exchange, type Pending, Transport, type TransportContext } from "./transport.ts";

export class DotTransport extends Transport {
  readonly #connection: KeptConnection;
  /** Counts through the host's addresses. It stays on one for as long as that answers. */
  #turn = -1;
  #answers = false;
  #sentAt = 0;
  #warmUntil = -Infinity;

  constructor(
    private readonly target: TlsTarget,
    private readonly context: TransportContext<"timeout">,
  ) {
    super();
    this.#connection = new KeptConnection((signal) => this.#dial(signal), context.clock);
  }

  send(exchange: Exchange): Pending {
    this.exchange(exchange.query, exchange.timeoutMs).then(
      (reply) => exchange.succeed(reply),
      (error: Error) => exchange.fail(error),
    );
    return ENDED;
  }

  override exchange(query: Uint8Array, timeoutMs: number): Promise<Uint8Array> {
    if (!isProbe(query)) this.#warmUntil = this.context.clock.now() + KEEP_WARM_MS;
    return this.#send(padQuery(query), timeoutMs);
  }

  /** A probe that gets no reply marks the connection as silent, so the next query takes a new one. */
  maintain(): void {
    const now = this.context.clock.now();
    if (this.#connection.isOpen && now < this.#warmUntil && now - this.#sentAt >= PROBE_AFTER_MS) {
      this.#send(PROBE, PROBE_TIMEOUT_MS).catch(() => {});
    }
    this.#connection.maintain();
  }

  close(): void {
    this.#connection.close();
  }

  #send(padded: Uint8Array, timeoutMs: number): Promise<Uint8Array> {
    this.#sentAt = this.context.clock.now();
    return new Promise((resolve, reject) => {
      const onMessage = (reply: Uint8Array): void => {
        this.#answers = true;
        if (isTruncated(reply)) reject(new Truncated());
        else resolve(reply);
      };
      this.#connection.send(new DnsExchange(padded, performance.now() + timeoutMs, onMessage, reject));
    });
  }

  async #dial(signal: AbortSignal): Promise<Duplex> {
    const { lookup, log, settings } = this.context;
    if (!this.#answers) this.#turn++;
    this.#answers = false;
    const address = await addressOf(this.target, lookup, this.#turn, settings.timeout);
    return dialTls(this.target, address, log)(["dot"], signal);
  }
}
