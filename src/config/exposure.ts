/** Whether a configuration makes an open resolver, which attackers use to flood a forged address (RFC 5358). */
import { IPV4_MAPPED_BITS, isIPv4, isLoopback, type Network } from "../wire/address.ts";
import type { Config } from "./schema.ts";

export const OPEN_RESOLVER = {
  detail: "anyone may query this resolver, and there is no rate limit",
  fix: "add [rate_limit], or list only your own networks in allowed_clients",
};

/** No one owns a network as wide as these, so halves such as 0.0.0.0/1 mean everyone too. */
const MOST_IPV4_BITS = 4;
const MOST_IPV6_BITS = 3;

export function isOpenWithoutLimit(config: Config): boolean {
  if (config.rate_limit !== undefined || !config.allowed_clients.some(isEveryone)) return false;
  const encrypted = [config.local_doh, config.local_dot, config.local_doq].flatMap((each) => each.listen_addresses);
  const listeners = [...config.listen_addresses, ...encrypted];
  // Without listeners of its own it has inherited sockets, and a proxy can expose a loopback address.
  const isProxied = config.proxy_protocol_from.length + config.local_doh.trusted_proxies.length > 0;
  return listeners.length === 0 || isProxied || listeners.some(({ host }) => !isLoopback(host));
}

function isEveryone({ address, bits }: Network): boolean {
  return isIPv4(address) ? bits - IPV4_MAPPED_BITS <= MOST_IPV4_BITS : bits <= MOST_IPV6_BITS;
}
