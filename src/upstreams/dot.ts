/** DNS over TLS (RFC 7858): padded queries, on a connection that is kept while the server is in use. */
import type { Duplex } from "node:stream";
import { padQuery } from "../wire/edns.ts";
import type { Link } from "./net/link.ts";
import { TcpTransport } from "./net/tcp.ts";
import { KEEP_WARM_MS, PROBE_AFTER_MS } from "./net/warmth.ts";
import type { TlsTarget } from "./server.ts";
import { addressOf } from "./tls/address.ts";
import { dialTls } from "./tls/connect.ts";
import type { TransportContext } from "./transport.ts";

export class DotTransport extends TcpTransport {
  protected override readonly quietMs = PROBE_AFTER_MS;
  protected override readonly warmMs = KEEP_WARM_MS;

  constructor(target: TlsTarget, { clock, lookup, log }: TransportContext<never>) {
    const dial = async ({ turn, closed }: Link, timeoutMs: number): Promise<Duplex> =>
      dialTls(target, await addressOf(target, lookup, turn, timeoutMs), log)(["dot"], closed);
    super(clock, dial, padQuery);
  }
}
