/** Keeping a TLS or QUIC connection open between queries, which spares the next one a handshake. */
import { recursiveQuery } from "../../wire/edns.ts";
import { HEADER_BYTES } from "../../wire/header.ts";
import { ROOT } from "../../wire/name.ts";
import { RecordType } from "../../wire/types.ts";

export const KEEPALIVE_MS = 300_000;
/** Sooner than servers and NAT boxes drop an idle connection. */
export const PROBE_AFTER_MS = 10_000;
export const PROBE_TIMEOUT_MS = 4000;
/** The probe. Every resolver has the answer cached, and the question reveals nothing about our clients. */
export const ROOT_QUERY: Uint8Array = recursiveQuery(ROOT, RecordType.NS);

/** A probe does not count as use of the server, so it does not keep a connection open. */
export function isProbe(query: Uint8Array): boolean {
  return query[HEADER_BYTES] === 0;
}
