/** HTTP/3 through `fetch`. */
import { hasCode } from "../../system/errors.ts";
import { formatEndpoint } from "../../wire/address.ts";
import { authorityOf, Body, type Call, type Connection, HEADERS } from "../doh/http.ts";
import type { Http3Target } from "../server.ts";
import { trustOptions } from "../tls/connect.ts";
import type { Slots } from "./slots.ts";

/** A session closes only idle connections, and one stays busy for a moment after its last request is aborted. */
const SETTLE_MS = 250;
/** `fetch` tells no more than this. */
const HANDSHAKE_FAILED = "the HTTP/3 handshake failed: the server is unreachable, or its certificate is not trusted";

export class Http3Connection implements Connection {
  usable = true;
  readonly #session: Bun.FetchSession;
  readonly #origin: string;
  readonly #headers: Headers;
  readonly #slots: Slots;

  constructor(target: Http3Target, address: string, slots: Slots, closed: AbortSignal) {
    const { host, port } = target.endpoint;
    const authority = authorityOf({ ...target, protocol: "https" });
    // `fetch` cannot leave the user agent out, but it can leave it empty.
    this.#headers = new Headers({ host: authority, "user-agent": "", ...HEADERS.POST });
    this.#origin = `https://${formatEndpoint({ host: address, port })}`;
    this.#slots = slots;
    this.#session = new Bun.FetchSession({
      tls: { ...trustOptions(target), ...target.identity, serverName: host },
      proxy: false,
    });
    closed.addEventListener("abort", () => setTimeout(() => this.#session.close(), SETTLE_MS).unref());
  }

  send(call: Call): void {
    this.#slots.run(call, () => this.#fetch(call));
  }

  async #fetch(call: Call): Promise<void> {
    const { method, path, body } = call.request;
    const controller = new AbortController();
    call.cancel = () => controller.abort();
    try {
      const response = await fetch(this.#origin + path, {
        method,
        body,
        signal: controller.signal,
        headers: this.#headers,
        session: this.#session,
        protocol: "http3",
        redirect: "manual",
        decompress: false,
      });
      const received = new Body(call);
      const chunks: ReadableStream<Uint8Array> | null = response.body;
      if (chunks !== null) for await (const chunk of chunks) received.add(chunk);
      received.end(response.status, response.headers.get("age"));
    } catch (error) {
      if (!controller.signal.aborted) this.usable = false;
      call.fail(hasCode(error, "HTTP3HandshakeFailed") ? HANDSHAKE_FAILED : error);
    }
  }
}
