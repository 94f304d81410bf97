/** DNS over QUIC (RFC 9250). */
import { createPrivateKey } from "node:crypto";
import { isIPv6, SocketAddress } from "node:net";
import type { QuicEndpoint, SNIEntry } from "node:quic";
import { ignore, loadQuic } from "../upstreams/quic/load.ts";
import type { Endpoint } from "../wire/address.ts";
import type { TlsCertificate } from "./certificates.ts";
import type { Listener, ListenerContext } from "./listener.ts";
import { MAX_STREAMS } from "./quic/connection.ts";
import { QuicConnections } from "./quic/connections.ts";

const MAX_HANDSHAKES = 4096;
const HANDSHAKE_TIMEOUT_MS = 5000;
/** The highest limit that an endpoint takes. */
const MAX_BUN_CONNECTIONS = 65_535;

/** A worker's limit covers all its QUIC endpoints. */
const connectionsOf = new WeakMap<ListenerContext, QuicConnections>();

export async function listenQuic(
  { host, port }: Endpoint,
  certificate: TlsCertificate,
  context: ListenerContext,
  { shared }: { shared: boolean } = { shared: false },
): Promise<Listener> {
  const connections = connectionsOf.getOrInsertComputed(context, () => new QuicConnections(context));
  const family = isIPv6(host) ? "ipv6" : "ipv4";
  const endpoint: QuicEndpoint = await loadQuic().listen((session) => connections.accept(session), {
    endpoint: {
      address: new SocketAddress({ address: host, family, port }),
      // Bun's types leave out this option.
      ...{ reusePort: shared },
      ipv6Only: family === "ipv6",
      maxConnectionsTotal: Math.min(context.connectionLimit + MAX_HANDSHAKES, MAX_BUN_CONNECTIONS),
    },
    alpn: ["doq"],
    handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
    sni: forAnyName(certificate),
    // 0-RTT data can be replayed, and comes from an address that is not yet proven (RFC 9250 §4.5).
    enableEarlyData: false,
    transportParams: {
      initialMaxStreamsBidi: MAX_STREAMS,
      initialMaxStreamsUni: 0,
      maxDatagramFrameSize: 0,
      // QUIC's own timer, in seconds, must outlast a query that waits for its upstream.
      maxIdleTimeout: context.config.tcp_idle_timeout + Math.ceil(context.config.timeout / 1000),
    },
  });
  // A failed bind shows only as an endpoint that is already closed.
  if (endpoint.destroyed) await endpoint.closed;
  endpoint.closed.catch(ignore);
  return {
    close() {
      connections.drain(endpoint);
      void endpoint.close();
    },
    renew: (renewed) => endpoint.setSNIContexts(forAnyName(renewed), { replace: true }),
    maintain: () => connections.closeIdle(),
  };
}

function forAnyName({ cert, key }: TlsCertificate): Record<string, SNIEntry> {
  return { "*": { certs: Buffer.from(cert), keys: createPrivateKey(key) } };
}
