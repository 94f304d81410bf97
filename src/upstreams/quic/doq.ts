/** DNS over QUIC (RFC 9250). */
import { PooledTransport } from "../net/pooled-transport.ts";
import type { Connector } from "../net/pooled-connection.ts";
import type { QuicTarget } from "../server.ts";
import { addressToDial } from "../tls/address.ts";
import type { TransportContext } from "../transport.ts";
import { quicLimit } from "./limits.ts";

/** What servers commonly take at once. More would queue behind the slow ones. */
const STREAMS = 100;

export class QuicTransport extends PooledTransport {
  protected readonly connector: Connector;

  constructor(target: QuicTarget, { clock, lookup }: TransportContext<never>) {
    super(clock);
    this.connector = {
      maxCalls: STREAMS,
      open: async ({ addressIndex, closed }, timeoutMs) => {
        const limit = quicLimit(target, "QUIC");
        if (limit !== undefined) throw new Error(limit);
        const { openDoqConnection } = await import("./doq-connection.ts");
        return openDoqConnection(target, await addressToDial(target, lookup, addressIndex, timeoutMs), closed);
      },
    };
  }
}
