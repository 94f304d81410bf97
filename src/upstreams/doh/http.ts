/** DNS messages in HTTP (RFC 8484), whichever client carries them. */
import { formatEndpoint } from "../../wire/address.ts";
import { writeU32 } from "../../wire/bytes.ts";
import { padQuery } from "../../wire/edns.ts";
import { MAX_MESSAGE_BYTES } from "../../wire/header.ts";
import { HTTPS_PORT } from "../../wire/ports.ts";
import { locateRecords, withQuestion } from "../../wire/records.ts";
import { RecordType } from "../../wire/types.ts";
import { Call, type PendingQuery, errorIn } from "../net/call.ts";
import { PooledTransport } from "../net/pooled-transport.ts";
import type { PooledConnection } from "../net/pooled-connection.ts";
import type { Http3Target, HttpsTarget, TlsPeer } from "../server.ts";
import { Throttled, type TransportContext } from "../transport.ts";
import { offersHttp3 } from "./alt-svc.ts";

const DNS_MESSAGE = "application/dns-message";
/** What servers answer to a method that they do not take. */
const METHOD_REFUSALS = new Set([400, 404, 405, 415, 501]);
const TOO_MANY_REQUESTS = 429;
const UNAVAILABLE = 503;
/** How long a server that asks for it is left alone. The longest bounds the outage that one response can cause. */
const MIN_PAUSE_MS = 1000;
const MAX_PAUSE_MS = 60_000;
const PAUSED = "the server has asked for a pause";

export type Method = "POST" | "GET";

export const HEADERS: Record<Method, Record<string, string>> = {
  POST: { accept: DNS_MESSAGE, "content-type": DNS_MESSAGE },
  GET: { accept: DNS_MESSAGE },
};

export interface ResponseHeaders {
  get(name: "age" | "alt-svc" | "retry-after"): string | null | undefined;
}

/** The method, `Alt-Svc` offer and pause of one server, whichever version of HTTP is used. */
export abstract class HttpTransport extends PooledTransport {
  method: Method = "POST";
  /** Whether the server's latest `Alt-Svc` header offers HTTP/3 on the same port. */
  offersHttp3 = false;
  #altSvc = "";
  #pausedUntil = -Infinity;

  constructor(
    readonly target: HttpsTarget | Http3Target,
    { clock }: TransportContext<never>,
  ) {
    super(clock);
  }

  get isPaused(): boolean {
    return this.deadlines.clock.now() < this.#pausedUntil;
  }

  noteAltSvc(header: string | null | undefined): void {
    if (!header || header === this.#altSvc) return;
    this.#altSvc = header;
    this.offersHttp3 = offersHttp3(header, this.target.endpoint);
  }

  /** `Retry-After` is a number of seconds or a date (RFC 9110 §10.2.3). */
  pause(retryAfter: string): void {
    const { clock } = this.deadlines;
    const askedMs = /^\d+$/.test(retryAfter) ? 1000 * Number(retryAfter) : Date.parse(retryAfter) - clock.wall();
    const pauseMs = Math.min(MAX_PAUSE_MS, Math.max(MIN_PAUSE_MS, askedMs || 0));
    this.#pausedUntil = Math.max(this.#pausedUntil, clock.now() + pauseMs);
  }

  protected override refusal(now: number): Error | undefined {
    return now < this.#pausedUntil ? new Throttled(PAUSED) : super.refusal(now);
  }

  protected override newCall(pending: PendingQuery, connection: PooledConnection): Call {
    return new HttpCall(pending, connection, this);
  }
}

/** `encodeQuery` leaves the ID at 0, as RFC 8484 §4.1 wants it. */
export class HttpCall extends Call {
  readonly method: Method;
  /** Whether the server has refused this query by the other method. */
  readonly #isSecondMethod: boolean;
  #wasRefused = false;

  constructor(
    pending: PendingQuery,
    connection: PooledConnection,
    private readonly server: HttpTransport,
  ) {
    super(pending, connection);
    const previous = this.previous instanceof HttpCall ? this.previous : undefined;
    this.#isSecondMethod = previous !== undefined && (previous.#wasRefused || previous.#isSecondMethod);
    this.method = previous === undefined ? server.method : previous.#nextMethod;
  }

  get path(): string {
    const { path } = this.server.target;
    if (this.method === "POST") return path;
    const encoded = padQuery(this.query).toBase64({ alphabet: "base64url", omitPadding: true });
    return `${path}${path.includes("?") ? "&" : "?"}dns=${encoded}`;
  }

  /** Ends the call if the server asked for a pause while the call was queued. */
  failIfPaused(): boolean {
    const { isPaused } = this.server;
    if (isPaused) this.fail(new Throttled(PAUSED));
    return isPaused;
  }

  encodeBody(): Uint8Array | undefined {
    return this.method === "POST" ? padQuery(this.query) : undefined;
  }

  respond(status: number, headers: ResponseHeaders, body: Uint8Array): void {
    if (!this.markReplied()) return;
    const { server, pending, query } = this;
    server.noteAltSvc(headers.get("alt-svc"));
    if (status < 200 || status > 299) return this.#onError(status, headers.get("retry-after"));
    const outcome = errorIn(body, query) ?? lessAge(withQuestion(query, body), headers.get("age"));
    if (this.#isSecondMethod && !(outcome instanceof Error)) server.method = this.method;
    pending.end(outcome);
  }

  get #nextMethod(): Method {
    if (!this.#wasRefused) return this.method;
    return this.method === "POST" ? "GET" : "POST";
  }

  #onError(status: number, retryAfter: string | null | undefined): void {
    const { server, pending } = this;
    const message = `the server answered with HTTP status ${status}`;
    if (status === TOO_MANY_REQUESTS || (status === UNAVAILABLE && retryAfter)) {
      server.pause(retryAfter ?? "");
      return pending.end(new Throttled(message));
    }
    if (!METHOD_REFUSALS.has(status) || this.#isSecondMethod) return pending.end(new Error(message));
    this.#wasRefused = true;
    if (!pending.isWaiting) server.dispatch(pending);
  }
}

/** Time spent in an HTTP cache counts against the TTLs (RFC 8484 §5.1). */
function lessAge(reply: Uint8Array, age: string | null | undefined): Uint8Array | Error {
  if (!age || !/^\d+$/.test(age)) return reply;
  try {
    for (const { type, ttl, ttlAt } of locateRecords(reply)) {
      if (type !== RecordType.OPT) writeU32(reply, ttlAt, Math.max(0, ttl - Number(age)));
    }
    return reply;
  } catch (error) {
    return new Error("the reply is malformed", { cause: error });
  }
}

export function authorityOf({ endpoint }: TlsPeer): string {
  return formatEndpoint(endpoint).replace(new RegExp(`:${HTTPS_PORT}$`), "");
}

/** Collects a response's body, and fails the call as soon as it is too long to be a DNS message. */
export class Body {
  readonly #chunks: Uint8Array[] = [];
  #length = 0;

  constructor(readonly call: HttpCall) {}

  add(chunk: Uint8Array): void {
    this.#length += chunk.length;
    if (this.#length <= MAX_MESSAGE_BYTES) this.#chunks.push(chunk);
    else this.call.fail(`the reply is over ${MAX_MESSAGE_BYTES} bytes`);
  }

  end(status: number, headers: ResponseHeaders): void {
    this.call.respond(status, headers, Buffer.concat(this.#chunks));
  }
}
