/** HTTP/2 through `fetch`: the cheapest client, but one that cannot check pins. */
import { hasCode } from "../../system/errors.ts";
import { formatEndpoint } from "../../wire/address.ts";
import { MAX_MESSAGE_BYTES } from "../../wire/header.ts";
import type { HttpsTarget } from "../server.ts";
import { trustOptions } from "../tls/connect.ts";
import { authorityOf, Body, type Call, type Connection, HEADERS, type Method } from "./http.ts";

/** A session closes only idle sockets, and one stays busy for a moment after its last request is aborted. */
const SETTLE_MS = 250;
/** Ends any socket that outlives that. One in use is probed sooner. */
const IDLE_SECONDS = 20;

/** `fetch` hides its sockets and its handshakes, resumes sessions, and has no HTTP/2 through a proxy. */
export function fetchCanCarry({ pins, proxy, identity, tuning }: HttpsTarget): boolean {
  return (
    pins.length === 0 && !(proxy ?? identity) && !(tuning?.noResumption || tuning?.preferRsa || tuning?.keyLogFile)
  );
}

/** Whether `fetch` gave up in the handshake, as it does with a server that lacks HTTP/2. */
export function isHttp2Refusal(error: unknown): boolean {
  return hasCode(error, "HTTP2Unsupported", "EPROTO");
}

/** A session shares its sockets with no other, so a new one is a new connection. */
export class FetchConnection implements Connection {
  usable = true;
  readonly #session: Bun.FetchSession;
  readonly #origin: string;
  readonly #headers: Record<Method, Headers>;
  /** Controllers that were never aborted. Making one costs a tenth of an exchange. */
  readonly #spare: AbortController[] = [];

  constructor(target: HttpsTarget, address: string, closed: AbortSignal) {
    const { host, port } = target.endpoint;
    // `fetch` cannot leave the user agent out, but it can leave it empty.
    const common = { host: authorityOf(target), "user-agent": "" };
    this.#headers = {
      POST: new Headers({ ...common, ...HEADERS.POST }),
      GET: new Headers({ ...common, ...HEADERS.GET }),
    };
    this.#origin = `https://${formatEndpoint({ host: address, port })}`;
    this.#session = new Bun.FetchSession({
      tls: { ...trustOptions(target), serverName: host },
      proxy: false,
      keepAlive: { idleTimeout: IDLE_SECONDS },
    });
    closed.addEventListener("abort", () => setTimeout(() => this.#session.close(), SETTLE_MS).unref());
  }

  send(call: Call): void {
    void this.#fetch(call);
  }

  async #fetch(call: Call): Promise<void> {
    const { method, path, body } = call.request;
    const controller = this.#spare.pop() ?? new AbortController();
    const { signal } = controller;
    call.cancel = () => controller.abort();
    try {
      const response = await fetch(this.#origin + path, {
        method,
        body,
        signal,
        headers: this.#headers[method],
        session: this.#session,
        protocol: "http2",
        redirect: "manual",
        decompress: false,
      });
      const { status, headers } = response;
      // `fetch` holds a server to the length that it announces. Only without one must the bytes be counted.
      const isBounded = Number(headers.get("content-length") ?? Infinity) <= MAX_MESSAGE_BYTES;
      if (isBounded)
        call.succeed({ status, age: headers.get("age"), altSvc: headers.get("alt-svc"), body: await response.bytes() });
      else await readCounting(response, call);
      if (!signal.aborted) this.#spare.push(controller);
    } catch (error) {
      if (!signal.aborted) this.usable = false;
      call.fail(error);
    }
  }
}

async function readCounting({ status, headers, body }: Response, call: Call): Promise<void> {
  const received = new Body(call);
  const chunks: ReadableStream<Uint8Array> | null = body;
  if (chunks !== null) for await (const chunk of chunks) received.add(chunk);
  received.end(status, headers.get("age"), headers.get("alt-svc"));
}
