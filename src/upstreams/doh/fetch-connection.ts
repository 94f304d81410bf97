/** HTTP/2 or HTTP/3 through `fetch`: the cheapest client, but one that cannot check pins. */
import { hasCode } from "../../system/errors.ts";
import { formatEndpoint } from "../../wire/address.ts";
import { MAX_MESSAGE_BYTES } from "../../wire/header.ts";
import type { ProtocolConnection } from "../net/pooled-connection.ts";
import type { Http3Target, HttpsTarget } from "../server.ts";
import { trustOptions } from "../tls/connect.ts";
import { authorityOf, Body, HEADERS, type HttpCall, type Method } from "./http.ts";

/** A session closes only idle sockets, and one stays busy for a moment after its last request is aborted. */
const SETTLE_MS = 250;
/** Closes any socket that is still open after that. A socket in use is probed sooner, and so stays. */
const IDLE_SECONDS = 20;
/** `fetch` does not say which of the two causes it was. */
const HANDSHAKE_FAILED = "the HTTP/3 handshake failed: the server is unreachable, or its certificate is not trusted";

/** `fetch` hides its sockets and its handshakes, resumes sessions, and has no HTTP/2 through a proxy. */
export function fetchCanCarry({ pins, proxy, identity, tuning }: HttpsTarget): boolean {
  return (
    pins.length === 0 && !(proxy ?? identity) && !(tuning?.noResumption || tuning?.preferRsa || tuning?.keyLogFile)
  );
}

/** A request's options, and how to abort it. Making a controller costs a tenth of an exchange, so they are reused. */
interface Reusable {
  init: BunFetchRequestInit;
  abort: () => void;
}

/** A session shares its sockets with no other, so a new one is a new connection. */
export class FetchConnection implements ProtocolConnection {
  usable = true;
  readonly #common: BunFetchRequestInit;
  readonly #origin: string;
  readonly #headers: Record<Method, Headers>;
  readonly #spare: Reusable[] = [];

  constructor(
    target: HttpsTarget | Http3Target,
    address: string,
    closed: AbortSignal,
    private readonly lacksHttp2?: () => void,
  ) {
    const { host, port } = target.endpoint;
    // `fetch` cannot leave the user agent out, but it can leave it empty.
    const common = { host: authorityOf(target), "user-agent": "" };
    this.#headers = {
      POST: new Headers({ ...common, ...HEADERS.POST }),
      GET: new Headers({ ...common, ...HEADERS.GET }),
    };
    this.#origin = `https://${formatEndpoint({ host: address, port })}`;
    const session = new Bun.FetchSession({
      tls: { ...trustOptions(target), ...target.identity, serverName: host },
      proxy: false,
      keepAlive: { idleTimeout: IDLE_SECONDS },
    });
    const protocol = target.protocol === "h3" ? "http3" : "http2";
    this.#common = { session, protocol, redirect: "manual", decompress: false };
    const close = (): void => void setTimeout(() => session.close(), SETTLE_MS).unref();
    closed.addEventListener("abort", close);
  }

  send(call: HttpCall): void {
    void this.fetch(call);
  }

  /** It never rejects. */
  protected async fetch(call: HttpCall): Promise<void> {
    if (call.failIfPaused()) return;
    const request = this.#spare.pop() ?? this.#newRequest();
    const { init } = request;
    init.method = call.method;
    init.headers = this.#headers[call.method];
    init.body = call.encodeBody();
    call.stop = request.abort;
    try {
      const response = await fetch(this.#origin + call.path, init);
      const { status, headers } = response;
      // Over HTTP/2, `fetch` holds a server to the length that it announces. Otherwise the bytes must be counted.
      const isBounded = init.protocol === "http2" && Number(headers.get("content-length") ?? NaN) <= MAX_MESSAGE_BYTES;
      if (isBounded) call.respond(status, headers, await response.bytes());
      else await readCounting(response, call);
      if (!init.signal?.aborted) this.#spare.push(request);
    } catch (error) {
      if (call.isWaiting) this.#onError(call, error);
    }
  }

  #newRequest(): Reusable {
    const controller = new AbortController();
    return { init: { ...this.#common, signal: controller.signal }, abort: () => controller.abort() };
  }

  #onError(call: HttpCall, error: unknown): void {
    this.usable = false;
    // `fetch` gives up in the handshake with a server that lacks HTTP/2.
    if (this.lacksHttp2 !== undefined && hasCode(error, "HTTP2Unsupported", "EPROTO")) {
      this.lacksHttp2();
      call.retry(error);
    } else call.fail(hasCode(error, "HTTP3HandshakeFailed") ? HANDSHAKE_FAILED : error);
  }
}

async function readCounting({ status, headers, body }: Response, call: HttpCall): Promise<void> {
  const received = new Body(call);
  const chunks: ReadableStream<Uint8Array> | null = body;
  if (chunks !== null) for await (const chunk of chunks) received.add(chunk);
  received.end(status, headers);
}
