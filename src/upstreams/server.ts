/** What the configuration says about an upstream server. Plain data, so that it can be sent to a worker. */
import { type Endpoint, formatEndpoint } from "../wire/address.ts";

export interface Server {
  name: string;
  /** Whether it says that it validates DNSSEC. */
  validates: boolean;
  /** Whether its stamp says that it blocks some names. */
  filters?: boolean;
  target: Target;
}

export type Target = PlainTarget | DnsCryptTarget | HttpsTarget | TlsTarget | QuicTarget | Http3Target;

/** `socks5` is the `proxy` setting, and `http` is `http_proxy`. */
export interface Proxy {
  protocol: "socks5" | "http";
  endpoint: Endpoint;
  login: { user: string; password: string } | undefined;
}

export interface PlainTarget {
  /** `udp` turns to TCP for an answer that does not fit. */
  protocol: "udp" | "tcp";
  /** The host is an IP address or, in a `[static]` url, a name. */
  endpoint: Endpoint;
  /** For `tcp` only. */
  proxy?: Proxy;
}

export interface DnsCryptTarget {
  protocol: "dnscrypt";
  /** The host is an IP address. */
  endpoint: Endpoint;
  providerName: string;
  providerKey: Uint8Array;
  /** The path to it loses fragmented datagrams, so UDP queries must stay small. */
  fragmentsBlocked: boolean;
  /** With a proxy, everything goes over TCP. */
  proxy?: Proxy;
  /** Anonymizing relays. If there are any, every query goes through one of them. */
  relays?: Relay[];
}

export interface Relay extends Endpoint {
  /** Absent if the route gives only its stamp. */
  name?: string;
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
  /** A client certificate and its key, as PEM. */
  identity?: { cert: string; key: string };
  tuning?: TlsTuning;
}

/** For TLS over TCP. */
export interface TlsTuning {
  /** The quiet before TCP keep-alive probes, or 0 for none. */
  keepAliveSeconds: number;
  noResumption: boolean;
  preferRsa: boolean;
  keyLogFile: string | undefined;
}

export interface HttpsTarget extends TlsPeer {
  protocol: "https";
  path: string;
  proxy?: Proxy;
  /** When to prefer HTTP/3, with HTTP/2 to fall back on: once the server has offered it, or from the start. */
  http3?: "offered" | "first";
}

export interface TlsTarget extends TlsPeer {
  protocol: "tls";
  proxy?: Proxy;
}

export interface QuicTarget extends TlsPeer {
  protocol: "quic";
}

/** DoH over HTTP/3 and nothing else. */
export interface Http3Target extends TlsPeer {
  protocol: "h3";
  path: string;
}

/** A server that is known by its address alone, and is named after it. */
export function plainServer(target: PlainTarget): Server {
  const name = `${target.protocol}://${formatEndpoint(target.endpoint)}${target.proxy ? " via proxy" : ""}`;
  return { name, validates: false, target };
}
