/** DNS over QUIC (RFC 9250). */
import { KeptTransport } from "../net/keeper.ts";
import type { Carrier } from "../net/link.ts";
import type { QuicTarget } from "../server.ts";
import { addressOf } from "../tls/address.ts";
import type { TransportContext } from "../transport.ts";
import { quicLimit } from "./limits.ts";

/** What servers commonly take at once. More would queue behind the slow ones. */
const STREAMS = 100;

export class QuicTransport extends KeptTransport {
  protected readonly carrier: Carrier;

  constructor(target: QuicTarget, { clock, lookup }: TransportContext<never>) {
    super(clock);
    this.carrier = {
      width: STREAMS,
      open: async ({ turn, closed }, timeoutMs) => {
        const limit = quicLimit(target);
        if (limit !== undefined) throw new Error(limit);
        const { openDoqConnection } = await import("./doq-connection.ts");
        return openDoqConnection(target, await addressOf(target, lookup, turn, timeoutMs), closed);
      },
    };
  }
}
