/** How either side of DoQ ends a stream or a connection (RFC 9250 §4.3). */
import type { QuicSession, QuicStream } from "node:quic";

export const enum DoqError {
  None = 0,
  Internal = 1,
  Protocol = 2,
  RequestCancelled = 3,
  ExcessiveLoad = 4,
}

export function closeSession(session: QuicSession, code: DoqError): void {
  session.destroy(undefined, { type: "application", code });
}

export function resetStream(stream: QuicStream, code: DoqError): void {
  stream.destroy(undefined, { code });
}
