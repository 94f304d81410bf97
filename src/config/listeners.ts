/** The encrypted listeners, the PROXY protocol and XDP. */
import * as v from "valibot";
import { about, flag, ipEndpoint, list, network, parsed, path, table, text } from "./values.ts";

const encrypted = {
  listen_addresses: about(list(ipEndpoint))`The addresses and ports to listen on`,
  cert_file: about(v.optional(path))`The certificate chain as PEM, the server's own certificate first`,
  cert_key_file: about(v.optional(path))`Its key as PEM, unless that is in "cert_file"`,
  wait_for_certificate: about(flag(false))`Start without the certificate, and serve once it is there`,
};

const urlPath = parsed((given) => /^\/[\w\-./~]*$/.exec(given)?.[0], "a path such as '/dns-query'");

const doh = table({
  ...encrypted,
  path: about(v.optional(urlPath, "/dns-query"))`The URL path at which queries are taken`,
  tls: about(flag(true))`If off, serve plain HTTP/1.1 and HTTP/2, for a reverse proxy`,
  http3: about(flag(false))`Also serve HTTP/3 on the same UDP port, and announce it by "Alt-Svc"`,
  trusted_proxies: about(list(network))`Networks whose "X-Forwarded-For" header is believed`,
});

const xdp = table({
  interfaces: about(list(text))`
    The Ethernet interfaces on which XDP takes UDP queries to "listen_addresses". A change needs a restart`,
});

export const listenerSettings = {
  local_dot: about(v.optional(table(encrypted), {}))`Serves DNS over TLS`,
  local_doq: about(v.optional(table(encrypted), {}))`Serves DNS over QUIC`,
  local_doh: about(v.optional(doh, {}))`Serves DNS over HTTPS`,
  proxy_protocol_from: about(list(network))`
    Senders that may name the real client in a PROXY v2 header, over UDP, TCP or DoT`,
  xdp: about(v.optional(xdp, {}))`Takes UDP queries from the network driver, past the kernel's sockets`,
};

export const ENCRYPTED_LISTENERS = ["local_dot", "local_doh", "local_doq"] as const;
export type EncryptedListener = (typeof ENCRYPTED_LISTENERS)[number];
