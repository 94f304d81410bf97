/** DNS over QUIC (RFC 9250). */
import type { Connection } from "../doh/http.ts";
import type { QuicTarget } from "../server.ts";
import type { TransportContext } from "../transport.ts";
import { KeptTransport } from "./kept.ts";
import { quicLimit } from "./limits.ts";

export class QuicTransport extends KeptTransport {
  readonly #target: QuicTarget;

  constructor(target: QuicTarget, context: TransportContext<never>) {
    super(target, context, quicLimit(target));
    this.#target = target;
  }

  protected async open(address: string, closed: AbortSignal): Promise<Connection> {
    const { openDoqConnection } = await import("./doq-connection.ts");
    return openDoqConnection(this.#target, address, closed);
  }
}
