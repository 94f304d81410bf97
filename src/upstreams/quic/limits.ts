/** What the QUIC clients cannot do. Each function gives the reason why it cannot serve a peer, if there is one. */
import type { TlsPeer } from "../server.ts";

export function http3Limit({ pins }: TlsPeer): string | undefined {
  return pins.length > 0 ? "certificate hashes cannot be checked over HTTP/3" : undefined;
}

/** `node:quic` shows only the server's own certificate, and a pin may name any in the chain. */
export function quicLimit({ pins }: TlsPeer): string | undefined {
  return pins.length > 0 ? "certificate hashes cannot be checked over QUIC" : undefined;
}
