/** DNS over HTTPS (RFC 8484), over TCP. */
import type { Connector } from "../net/pooled-connection.ts";
import type { HttpsTarget } from "../server.ts";
import { addressToDial } from "../tls/address.ts";
import { dialTls } from "../tls/connect.ts";
import type { TransportContext } from "../transport.ts";
import { fetchCanCarry, FetchConnection } from "./fetch-connection.ts";
import { HttpTransport } from "./http.ts";
import { http2Slots } from "./slots.ts";

/** The streams that a server should take at once (RFC 9113 §6.5.2). More would queue behind the slow ones. */
const HTTP2_STREAMS = 100;

/** This thread's requests in `fetch`, to all servers. */
let slotsTaken = 0;

export class DohTransport extends HttpTransport {
  readonly #workers: number;
  readonly #viaFetch: Connector;
  /** For what `fetch` cannot carry: pins, proxies, TLS settings, HTTP/1.1, and requests past its limit. */
  readonly #viaSocket: Connector;
  #fetchSuits: boolean;

  constructor(target: HttpsTarget, context: TransportContext<"workers">) {
    super(target, context);
    const { lookup, log, settings } = context;
    this.#workers = settings.workers;
    this.#fetchSuits = fetchCanCarry(target);
    const lacksHttp2 = (): void => void (this.#fetchSuits = false);
    this.#viaFetch = {
      // It opens more sockets by itself.
      maxCalls: Infinity,
      open: async ({ addressIndex, closed }, timeoutMs) =>
        new FetchConnection(target, await addressToDial(target, lookup, addressIndex, timeoutMs), closed, lacksHttp2),
      count: (change) => void (slotsTaken += change),
    };
    this.#viaSocket = {
      maxCalls: HTTP2_STREAMS,
      open: async ({ addressIndex, closed }, timeoutMs) => {
        const address = await addressToDial(target, lookup, addressIndex, timeoutMs);
        const { openSocketConnection } = await import("./socket-connection.ts");
        return openSocketConnection(target, dialTls(target, address, log), closed);
      },
    };
  }

  protected get connector(): Connector {
    return this.#fetchSuits && slotsTaken < http2Slots(this.#workers) ? this.#viaFetch : this.#viaSocket;
  }
}
