/** What the configuration says about an upstream server. Plain data, so that it can be sent to a worker. */
import type { Endpoint } from "../wire/address.ts";

export interface Server {
  name: string;
  /** Whether it says that it validates DNSSEC. */
  validates: boolean;
  target: Target;
}

export type Target = PlainTarget | DnsCryptTarget | HttpsTarget;

export interface PlainTarget {
  /** `udp` turns to TCP for an answer that does not fit. */
  protocol: "udp" | "tcp";
  /** The host is an IP address. */
  endpoint: Endpoint;
}

export interface DnsCryptTarget {
  protocol: "dnscrypt";
  /** The host is an IP address. */
  endpoint: Endpoint;
  providerName: string;
  providerKey: Uint8Array;
  /** The path to it loses fragmented datagrams, so UDP queries must stay small. */
  fragmentsBlocked: boolean;
}

/** Who a TLS server must prove to be, and where to find it. */
export interface TlsPeer {
  /** The name or IP address to verify, and the port. */
  endpoint: Endpoint;
  /** The IP address to dial. Without one, the host is looked up through the bootstrap resolvers. */
  address: string | undefined;
  /** SHA-256 hashes of `tbsCertificate`s. If there are any, one must be in the verified chain. */
  pins: Uint8Array[];
  /** PEM certificates to trust instead of the built-in roots. */
  ca: string | undefined;
}

export interface HttpsTarget extends TlsPeer {
  protocol: "https";
  path: string;
}
