/** DNS over HTTPS (RFC 8484), over HTTP/3 and nothing else. */
import type { Connection } from "../doh/http.ts";
import type { Http3Target } from "../server.ts";
import type { TransportContext } from "../transport.ts";
import { Http3Connection } from "./http3-connection.ts";
import { KeptTransport } from "./kept.ts";
import { http3Limit } from "./limits.ts";
import { Slots } from "./slots.ts";

export class Http3Transport extends KeptTransport {
  readonly #target: Http3Target;
  readonly #slots: Slots;

  constructor(target: Http3Target, context: TransportContext<"workers">) {
    super(target, context, http3Limit(target));
    this.#target = target;
    this.#slots = new Slots(context.settings.workers);
  }

  /** Whether a query would set out at once, rather than wait for its turn. */
  get hasRoom(): boolean {
    return this.#slots.hasRoom;
  }

  protected open(address: string, closed: AbortSignal): Connection {
    return new Http3Connection(this.#target, address, this.#slots, closed);
  }
}
