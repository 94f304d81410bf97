/** TLS connections to a server that has proved who it is. */
import { appendFileSync } from "node:fs";
import { isIP, Socket } from "node:net";
import type { Duplex } from "node:stream";
import { checkServerIdentity, connect, type ConnectionOptions, type TLSSocket } from "node:tls";
import type { Log } from "../../observe/log.ts";
import { messageOf } from "../../system/errors.ts";
import { dialVia } from "../net/proxy.ts";
import type { HttpsTarget, TlsPeer, TlsTarget } from "../server.ts";
import { chainOf, isPinned } from "./pins.ts";

/** TLS 1.3 has no suites that name a kind of key. */
const RSA_FIRST: ConnectionOptions = {
  maxVersion: "TLSv1.2",
  ciphers: ["RSA", "ECDSA"]
    .flatMap((key) =>
      ["AES128-GCM-SHA256", "CHACHA20-POLY1305", "AES256-GCM-SHA384"].map((rest) => `ECDHE-${key}-${rest}`),
    )
    .join(":"),
};

/** Resolves once the chain, the name and the pins have passed, so nothing can be sent before. `signal` closes it. */
export type TlsDial = (alpn: string[], signal: AbortSignal) => Promise<TLSSocket>;

/** Stated, so that `NODE_TLS_REJECT_UNAUTHORIZED` cannot switch verification off. */
export function trustOptions({ ca }: TlsPeer): { ca: string | undefined; rejectUnauthorized: true } {
  return { ca, rejectUnauthorized: true };
}

/** Sessions are never resumed, so every connection shows its chain and none can be linked to an earlier one. */
export function dialTls(target: HttpsTarget | TlsTarget, address: string, log: Log): TlsDial {
  const { keepAliveSeconds, keyLogFile } = target.tuning ?? {};
  const dial = dialVia(target.proxy, { host: address, port: target.endpoint.port });
  return async (alpn, signal) => {
    const stream = await dial(signal);
    if (keepAliveSeconds && stream instanceof Socket) stream.setKeepAlive(true, keepAliveSeconds * 1000);
    const socket = connect(optionsFor(target, stream, alpn));
    if (keyLogFile !== undefined) socket.on("keylog", (line) => logKey(keyLogFile, line, log));
    return verified(socket, target.pins, signal);
  };
}

function optionsFor(peer: TlsPeer, stream: Duplex, alpn: string[]): ConnectionOptions {
  const { host } = peer.endpoint;
  return {
    ...trustOptions(peer),
    ...peer.identity,
    ...(peer.tuning?.preferRsa ? RSA_FIRST : {}),
    socket: stream,
    host,
    servername: isIP(host) ? undefined : host, // RFC 6066 §3
    ALPNProtocols: alpn,
    checkServerIdentity: (_dialled, leaf) => checkServerIdentity(host, leaf),
  };
}

function verified(socket: TLSSocket, pins: Uint8Array[], signal: AbortSignal): Promise<TLSSocket> {
  return new Promise((resolve, reject) => {
    const destroy = (): void => void socket.destroy();
    signal.addEventListener("abort", destroy);
    socket.on("error", reject).once("secureConnect", () => {
      if (pins.length === 0 || isPinned(chainOf(socket.getPeerCertificate(true)), pins)) resolve(socket);
      else socket.destroy(new Error("no certificate in the server's chain has a hash that its stamp pins"));
    });
    socket.on("close", () => {
      signal.removeEventListener("abort", destroy);
      reject(new Error("the connection closed during the TLS handshake"));
    });
    if (signal.aborted) destroy();
  });
}

function logKey(file: string, line: Buffer, log: Log): void {
  try {
    appendFileSync(file, line, { mode: 0o600 });
  } catch (error) {
    log.warn(`cannot write to tls_key_log_file: ${messageOf(error)}`);
  }
}
