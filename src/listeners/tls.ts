/**
 * DNS over TLS (RFC 7858). Each connection is accepted as TCP and then upgraded, so that a PROXY header can come first
 * and a new certificate needs no new listener.
 */
import { createSecureContext } from "node:tls";
import { type AcceptedSocket, SOCKET_EVENTS, type FirstBytesHandler } from "./accepted-socket.ts";
import type { TlsCertificate } from "./certificates.ts";
import { clientIdIn } from "./client-id.ts";
import type { Connections } from "./connections.ts";
import type { Listener, ListenerContext } from "./listener.ts";
import { acceptSockets } from "./tcp.ts";

/** Bun wants the list in its wire format. */
const ALPN = { ALPNProtocols: "\x03dot" };

const TLS_EVENTS: Bun.SocketHandler<AcceptedSocket | undefined> = {
  ...SOCKET_EVENTS,
  open(socket) {
    if (socket.data !== undefined) socket.data.socket = socket;
  },
  handshake(socket, succeeded) {
    if (succeeded) socket.data?.serve("tls", clientIdIn(socket.getServername()));
    else socket.terminate();
  },
  data: (socket, chunk) => socket.data?.connection?.onData(chunk),
};

/** Until it has a certificate it closes each connection. Left in the socket's queue, a client would wait in vain. */
export function listenTls(
  fd: number,
  certificate: TlsCertificate | undefined,
  connections: Connections,
  context: ListenerContext,
): Listener {
  // One for all connections: it holds the parsed key, and the ticket keys that let a client resume its session.
  let secure = certificate && createSecureContext(certificate);
  const startTls: FirstBytesHandler = (accepted, initialData) => {
    if (secure === undefined) return accepted.close();
    // The plain socket goes on reporting the encrypted bytes.
    accepted.socket.data = undefined;
    // Bun's types leave out the three options that make a server's side, which its own `node:tls` uses.
    const asServer = { isServer: true, initialData, secureContext: secure.context as unknown };
    accepted.socket.upgradeTLS({ ...asServer, tls: ALPN, socket: TLS_EVENTS, data: accepted });
  };
  return {
    ...acceptSockets(fd, startTls, connections, context),
    renew(renewed) {
      secure = createSecureContext(renewed);
    },
  };
}
