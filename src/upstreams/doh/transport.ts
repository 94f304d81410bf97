/** DNS over HTTPS (RFC 8484). */
import { padQuery } from "../../wire/edns.ts";
import { isProbe, KEEP_WARM_MS, PROBE, PROBE_TIMEOUT_MS } from "../net/warmth.ts";
import type { HttpsTarget } from "../server.ts";
import { addressOf } from "../tls/address.ts";
import { dialTls } from "../tls/connect.ts";
import { ENDED, type Exchange, type Pending, Transport, type TransportContext } from "../transport.ts";
import { offersHttp3 } from "./alt-svc.ts";
import { Channel } from "./channel.ts";
import { fetchCanCarry, FetchConnection, isHttp2Refusal } from "./fetch-connection.ts";
import {
  type Connection,
  type HttpRequest,
  type HttpResponse,
  type Method,
  requestFor,
  wasUnprocessed,
} from "./http.ts";
import { replyIn } from "./reply.ts";

/** `fetch` runs 256 requests in a process and queues the rest, where a silent server would hold up all others. */
const FETCH_SLOTS = 160;
/** What servers answer to a method that they do not take. */
const METHOD_REFUSALS = new Set([400, 404, 405, 415, 501]);
const MAX_RESENDS = 2;

/** This thread's requests in `fetch`, to all servers. */
let slotsTaken = 0;

export class DohTransport extends Transport {
  readonly #target: HttpsTarget;
  readonly #context: TransportContext<"workers">;
  readonly #threadSlots: number;
  readonly #viaFetch: Channel;
  /** For what `fetch` cannot carry: pins, proxies, TLS settings, HTTP/1.1, and requests past its limit. */
  readonly #viaSocket: Channel;
  #fetchSuits: boolean;
  #slotsTaken = 0;
  #method: Method = "POST";
  #warmUntil = -Infinity;
  #closed = false;
  #altSvc = "";
  #offersHttp3 = false;

  constructor(target: HttpsTarget, context: TransportContext<"workers">) {
    super();
    this.#target = target;
    this.#context = context;
    this.#threadSlots = Math.floor(FETCH_SLOTS / context.settings.workers);
    this.#fetchSuits = fetchCanCarry(target);
    this.#viaFetch = this.#channel((address, closed) => new FetchConnection(target, address, closed));
    this.#viaSocket = this.#channel(async (address, closed) => {
      const { openSocketConnection } = await import("./socket-connection.ts");
      return openSocketConnection(target, dialTls(target, address, context.log), closed);
    });
  }

  /** Whether the server's latest `Alt-Svc` header offers HTTP/3 on the same port. */
  get offersHttp3(): boolean {
    return this.#offersHttp3;
  }

  send(exchange: Exchange): Pending {
    this.exchange(exchange.query, exchange.timeoutMs).then(
      (reply) => exchange.succeed(reply),
      (error: Error) => exchange.fail(error),
    );
    return ENDED;
  }

  override async exchange(query: Uint8Array, timeoutMs: number): Promise<Uint8Array> {
    const startedAt = this.#context.clock.now();
    if (!isProbe(query)) this.#warmUntil = startedAt + KEEP_WARM_MS;
    const padded = padQuery(query);
    const deadline = startedAt + timeoutMs;
    const method = this.#method;
    const response = await this.#send(requestFor(method, this.#target.path, padded), deadline);
    if (!METHOD_REFUSALS.has(response.status)) return replyIn(response, query);

    const other = method === "POST" ? "GET" : "POST";
    const request = requestFor(other, this.#target.path, padded);
    const reply = replyIn(await this.#send(request, deadline), query);
    this.#method = other;
    return reply;
  }

  maintain(): void {
    if (this.#viaFetch.maintain(this.#warmUntil) && this.#mayFetch()) this.#probe(this.#viaFetch);
    if (this.#viaSocket.maintain(this.#warmUntil)) this.#probe(this.#viaSocket);
  }

  close(): void {
    this.#closed = true;
    this.#viaFetch.close();
    this.#viaSocket.close();
  }

  /** Sends again only what the server has not read. */
  async #send(request: HttpRequest, deadline: number): Promise<HttpResponse> {
    for (let resends = 0; !this.#closed; resends++) {
      const timeoutMs = Math.max(1, Math.ceil(deadline - this.#context.clock.now()));
      const viaFetch = this.#mayFetch();
      if (viaFetch) this.#countSlots(1);
      try {
        const response = await (viaFetch ? this.#viaFetch : this.#viaSocket).send(request, timeoutMs);
        if (response.altSvc && response.altSvc !== this.#altSvc) this.#noteAltSvc(response.altSvc);
        return response;
      } catch (error) {
        if (viaFetch && isHttp2Refusal(error)) this.#fetchSuits = false;
        else if (!wasUnprocessed(error) || resends >= MAX_RESENDS) throw error;
      } finally {
        if (viaFetch) this.#countSlots(-1);
      }
    }
    throw new Error("the transport is closed");
  }

  #noteAltSvc(header: string): void {
    this.#altSvc = header;
    this.#offersHttp3 = offersHttp3(header, this.#target.endpoint);
  }

  /** No server gets more than half of the thread's slots. */
  #mayFetch(): boolean {
    return this.#fetchSuits && slotsTaken < this.#threadSlots && 2 * this.#slotsTaken < this.#threadSlots;
  }

  #countSlots(change: number): void {
    slotsTaken += change;
    this.#slotsTaken += change;
  }

  /** Any response proves the connection alive, and the channel itself notices a failure. */
  #probe(channel: Channel): void {
    channel.send(requestFor(this.#method, this.#target.path, PROBE), PROBE_TIMEOUT_MS).catch(() => {});
  }

  #channel(open: (address: string, closed: AbortSignal) => Connection | Promise<Connection>): Channel {
    const { lookup, clock } = this.#context;
    return new Channel(async (turn, timeoutMs, closed) => {
      return open(await addressOf(this.#target, lookup, turn, timeoutMs), closed);
    }, clock);
  }
}
