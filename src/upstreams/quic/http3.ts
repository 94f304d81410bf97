/** DNS over HTTPS (RFC 8484), over HTTP/3 and nothing else. */
import { FetchConnection } from "../doh/fetch-connection.ts";
import { type HttpCall, HttpTransport } from "../doh/http.ts";
import { Http3Slots } from "../doh/slots.ts";
import type { Connector } from "../net/pooled-connection.ts";
import type { Http3Target } from "../server.ts";
import { addressToDial } from "../tls/address.ts";
import type { TransportContext } from "../transport.ts";
import { quicLimit } from "./limits.ts";

export class Http3Transport extends HttpTransport {
  protected readonly connector: Connector;
  readonly #slots: Http3Slots;

  constructor(target: Http3Target, context: TransportContext<"workers">) {
    super(target, context);
    this.#slots = new Http3Slots(context.settings.workers);
    this.connector = {
      maxCalls: Infinity,
      open: async ({ addressIndex, closed }, timeoutMs) => {
        const limit = quicLimit(target, "HTTP/3");
        if (limit !== undefined) throw new Error(limit);
        const address = await addressToDial(target, context.lookup, addressIndex, timeoutMs);
        return new Http3Connection(target, address, closed, this.#slots);
      },
    };
  }

  /** Whether a query would set out at once, rather than wait for its turn. */
  get hasRoom(): boolean {
    return this.#slots.hasRoom;
  }

  override close(): void {
    super.close();
    this.#slots.close();
  }
}

class Http3Connection extends FetchConnection {
  constructor(
    target: Http3Target,
    address: string,
    closed: AbortSignal,
    private readonly slots: Http3Slots,
  ) {
    super(target, address, closed);
  }

  override send(call: HttpCall): void {
    this.slots.run(call, () => this.fetch(call));
  }
}
