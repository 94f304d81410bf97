/** DNS over TLS (RFC 7858): padded queries, on a connection that is kept while the server is in use. */
import type { Duplex } from "node:stream";
import { padQuery } from "../wire/edns.ts";
import type { PooledConnection } from "./net/pooled-connection.ts";
import { TcpTransport } from "./net/tcp.ts";
import { KEEPALIVE_MS, PROBE_AFTER_MS } from "./net/keepalive.ts";
import type { TlsTarget } from "./server.ts";
import { addressToDial } from "./tls/address.ts";
import { dialTls } from "./tls/connect.ts";
import type { TransportContext } from "./transport.ts";

export class DotTransport extends TcpTransport {
  protected override readonly idleMs = PROBE_AFTER_MS;
  protected override readonly keepAliveMs = KEEPALIVE_MS;

  constructor(target: TlsTarget, { clock, lookup, log }: TransportContext<never>) {
    const dial = async ({ addressIndex, closed }: PooledConnection, timeoutMs: number): Promise<Duplex> =>
      dialTls(target, await addressToDial(target, lookup, addressIndex, timeoutMs), log)(["dot"], closed);
    super(clock, dial, padQuery);
  }
}
