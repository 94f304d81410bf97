/** DNS over HTTPS (RFC 8484), over HTTP/3 and nothing else. */
import { FetchConnection } from "../doh/fetch-connection.ts";
import { type HttpCall, HttpTransport } from "../doh/http.ts";
import { Slots } from "../doh/slots.ts";
import type { Carrier } from "../net/link.ts";
import type { Http3Target } from "../server.ts";
import { addressOf } from "../tls/address.ts";
import type { TransportContext } from "../transport.ts";
import { http3Limit } from "./limits.ts";

export class Http3Transport extends HttpTransport {
  protected readonly carrier: Carrier;
  readonly #slots: Slots;

  constructor(target: Http3Target, context: TransportContext<"workers">) {
    super(target, context);
    this.#slots = new Slots(context.settings.workers);
    this.carrier = {
      width: Infinity,
      open: async ({ turn, closed }, timeoutMs) => {
        const limit = http3Limit(target);
        if (limit !== undefined) throw new Error(limit);
        const address = await addressOf(target, context.lookup, turn, timeoutMs);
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
    private readonly slots: Slots,
  ) {
    super(target, address, closed);
  }

  override send(call: HttpCall): void {
    this.slots.run(call, () => this.fetch(call));
  }
}
