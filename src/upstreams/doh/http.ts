/** DNS messages in HTTP (RFC 8484), whichever client carries them. */
import { hasCode } from "../../system/errors.ts";
import { MAX_MESSAGE_BYTES } from "../../wire/header.ts";
import { formatEndpoint } from "../../wire/address.ts";
import { HTTPS_PORT } from "../../wire/ports.ts";
import type { HttpsTarget } from "../server.ts";

const DNS_MESSAGE = "application/dns-message";

export type Method = "POST" | "GET";

export const HEADERS: Record<Method, Record<string, string>> = {
  POST: { accept: DNS_MESSAGE, "content-type": DNS_MESSAGE },
  GET: { accept: DNS_MESSAGE },
};

export interface HttpRequest {
  method: Method;
  path: string;
  body: Uint8Array | undefined;
}

export interface HttpResponse {
  status: number;
  /** The `Age` header: the seconds that it has spent in an HTTP cache. */
  age: string | null | undefined;
  altSvc?: string | null;
  body: Uint8Array;
}

/** A request on its way. Only the first outcome counts. */
export interface Call {
  readonly request: HttpRequest;
  /** Set by the connection: how to stop the request. */
  cancel: (() => void) | undefined;
  /** Sends it, unless it has ended meanwhile. */
  start(connection: Connection): void;
  succeed(response: HttpResponse): void;
  fail(error: unknown): void;
}

/** A client of one address of one server. */
export interface Connection {
  /** False once it takes no new requests. */
  readonly usable: boolean;
  send(call: Call): void;
}

/** Whether the server turned a request away unread, as it does when it winds a connection down (RFC 9113 §8.7). */
export function wasUnprocessed(error: unknown): boolean {
  if (hasCode(error, "ERR_HTTP2_GOAWAY_SESSION")) return true;
  return hasCode(error, "ERR_HTTP2_STREAM_ERROR") && error.message.includes("REFUSED_STREAM");
}

export function requestFor(method: Method, path: string, query: Uint8Array): HttpRequest {
  if (method === "POST") return { method, path, body: query };
  const encoded = query.toBase64({ alphabet: "base64url", omitPadding: true });
  return { method, path: `${path}${path.includes("?") ? "&" : "?"}dns=${encoded}`, body: undefined };
}

export function authorityOf({ endpoint }: HttpsTarget): string {
  return formatEndpoint(endpoint).replace(new RegExp(`:${HTTPS_PORT}$`), "");
}

/** Collects a response's body, and fails the call as soon as it is too long to be a DNS message. */
export class Body {
  readonly #chunks: Uint8Array[] = [];
  #length = 0;

  constructor(readonly call: Call) {}

  add(chunk: Uint8Array): void {
    this.#length += chunk.length;
    if (this.#length <= MAX_MESSAGE_BYTES) this.#chunks.push(chunk);
    else this.call.fail(new Error(`the reply is over ${MAX_MESSAGE_BYTES} bytes`));
  }

  end(status: number, age: HttpResponse["age"], altSvc?: HttpResponse["altSvc"]): void {
    this.call.succeed({ status, age, altSvc, body: Buffer.concat(this.#chunks) });
  }
}
