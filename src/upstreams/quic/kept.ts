/** What DoQ and HTTP/3 share: one connection that is kept while it is wanted, and replaced when it falls silent. */
import { padQuery } from "../../wire/edns.ts";
import { Channel } from "../doh/channel.ts";
import { type Connection, type HttpResponse, requestFor } from "../doh/http.ts";
import { replyIn } from "../doh/reply.ts";
import { isProbe, KEEP_WARM_MS, PROBE_TIMEOUT_MS, ROOT_QUERY } from "../net/warmth.ts";
import type { Http3Target, QuicTarget } from "../server.ts";
import { addressOf } from "../tls/address.ts";
import { ENDED, type Exchange, type Pending, Transport, type TransportContext } from "../transport.ts";

export abstract class KeptTransport extends Transport {
  readonly #context: TransportContext<never>;
  readonly #path: string;
  readonly #channel: Channel;
  #warmUntil = -Infinity;
  #closed = false;

  /** With a `limit`, which says why this client cannot serve the target, nothing is ever sent. */
  constructor(target: QuicTarget | Http3Target, context: TransportContext<never>, limit: string | undefined) {
    super();
    this.#context = context;
    this.#path = target.protocol === "h3" ? target.path : "";
    this.#channel = new Channel(async (turn, timeoutMs, closed) => {
      if (limit !== undefined) throw new Error(limit);
      return this.open(await addressOf(target, context.lookup, turn, timeoutMs), closed);
    }, context.clock);
  }

  send(exchange: Exchange): Pending {
    this.exchange(exchange.query, exchange.timeoutMs).then(
      (reply) => exchange.succeed(reply),
      (error: Error) => exchange.fail(error),
    );
    return ENDED;
  }

  override async exchange(query: Uint8Array, timeoutMs: number): Promise<Uint8Array> {
    if (this.#closed) throw new Error("the transport is closed");
    if (!isProbe(query)) this.#warmUntil = this.#context.clock.now() + KEEP_WARM_MS;
    return replyIn(await this.#send(query, timeoutMs), query);
  }

  maintain(): void {
    // Any reply proves the connection alive, and the channel itself notices a failure.
    if (this.#channel.maintain(this.#warmUntil)) this.#send(ROOT_QUERY, PROBE_TIMEOUT_MS).catch(() => {});
  }

  close(): void {
    this.#closed = true;
    this.#channel.close();
  }

  /** Everything that it opens must end when `closed` is aborted. */
  protected abstract open(address: string, closed: AbortSignal): Connection | Promise<Connection>;

  /** `encodeQuery` leaves the ID at 0, as both protocols want it (RFC 9250 §4.2.1, RFC 8484 §4.1). */
  #send(query: Uint8Array, timeoutMs: number): Promise<HttpResponse> {
    return this.#channel.send(requestFor("POST", this.#path, padQuery(query)), timeoutMs);
  }
}
