/** The encrypted listeners, and who may speak for a client. */
import * as v from "valibot";
import { flag, ipEndpoint, list, network, parsed, path, table, text } from "./values.ts";

const encrypted = {
  listen_addresses: list(ipEndpoint),
  cert_file: v.optional(path),
  cert_key_file: v.optional(path),
  wait_for_certificate: flag(false),
};

const urlPath = parsed((given) => /^\/[\w\-./~]*$/.exec(given)?.[0], "a path such as '/dns-query'");

export const listenerSettings = {
  local_dot: v.optional(table(encrypted), {}),
  local_doq: v.optional(table(encrypted), {}),
  local_doh: v.optional(
    table({
      ...encrypted,
      path: v.optional(urlPath, "/dns-query"),
      tls: flag(true),
      http3: flag(false),
      trusted_proxies: list(network),
    }),
    {},
  ),
  proxy_protocol_from: list(network),
  xdp: v.optional(table({ interfaces: list(text) }), {}),
};

export const ENCRYPTED_LISTENERS = ["local_dot", "local_doh", "local_doq"] as const;
export type EncryptedListener = (typeof ENCRYPTED_LISTENERS)[number];
