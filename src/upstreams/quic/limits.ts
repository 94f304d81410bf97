import type { TlsPeer } from "../server.ts";

/** Why a peer cannot be served, if it cannot. A pin may name any certificate in a chain, which neither client shows. */
export function quicLimit({ pins }: TlsPeer, client: "QUIC" | "HTTP/3"): string | undefined {
  return pins.length > 0 ? `certificate hashes cannot be checked over ${client}` : undefined;
}
