/** TLS connections to a server that has proved who it is. */
import { isIP } from "node:net";
import { checkServerIdentity, connect, type ConnectionOptions, type TLSSocket } from "node:tls";
import type { TlsPeer } from "../server.ts";
import { chainOf, isPinned } from "./pins.ts";

/** Stated, so that `NODE_TLS_REJECT_UNAUTHORIZED` cannot switch verification off. */
export function trustOptions({ ca }: TlsPeer): { ca: string | undefined; rejectUnauthorized: true } {
  return { ca, rejectUnauthorized: true };
}

/** Resolves once the chain, the name and the pins have passed, so nothing can be sent before. `signal` closes it. */
export function connectTls(peer: TlsPeer, address: string, alpn: string[], signal: AbortSignal): Promise<TLSSocket> {
  const { host, port } = peer.endpoint;
  const options: ConnectionOptions = {
    ...trustOptions(peer),
    host: address,
    port,
    servername: isIP(host) ? undefined : host, // RFC 6066 §3
    ALPNProtocols: alpn,
    checkServerIdentity: (_dialled, leaf) => checkServerIdentity(host, leaf),
  };
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const socket = connect(options, () => {
      if (peer.pins.length === 0 || isPinned(chainOf(socket.getPeerCertificate(true)), peer.pins)) resolve(socket);
      else socket.destroy(new Error("no certificate in the server's chain has a hash that its stamp pins"));
    });
    const destroy = (): void => void socket.destroy();
    signal.addEventListener("abort", destroy);
    socket.setNoDelay(true).on("error", reject);
    socket.on("close", () => {
      signal.removeEventListener("abort", destroy);
      reject(new Error("the connection closed during the TLS handshake"));
    });
  });
}
