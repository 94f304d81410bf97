/** The words for how a query came and how it ended, which the metrics, the API and the JSON log share. */
import { Source } from "../query/answer.ts";
import type { Protocol } from "../query/query.ts";

export const OUTCOMES: Record<string, Source> = {
  cached: Source.Cache,
  stale: Source.Stale,
  forwarded: Source.Upstream,
  blocked: Source.Blocked,
  local: Source.Local,
  failed: Source.Failed,
  rejected: Source.Rejected,
  limited: Source.Limited,
  dropped: Source.Dropped,
};

/** In the order of `protocolIndex`. */
export const PROTOCOLS: Protocol[] = ["udp", "tcp", "tls", "https", "quic"];

export function protocolIndex(protocol: Protocol): number {
  switch (protocol) {
    case "udp":
      return 0;
    case "tcp":
      return 1;
    case "tls":
      return 2;
    case "https":
      return 3;
    case "quic":
      return 4;
  }
}
