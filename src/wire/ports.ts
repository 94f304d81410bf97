/** Well-known ports. */

export const DNS_PORT = 53;
export const HTTPS_PORT = 443;
/** For DNS over TLS and over QUIC. */
export const TLS_PORT = 853;
