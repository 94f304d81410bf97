import type { NetworkSet } from "../../clients/networks.ts";
import { type Address, parseAddress, parseEndpoint } from "../../wire/address.ts";

/**
 * The client that an `X-Forwarded-For` header names: the last hop that is no trusted proxy, since whatever comes
 * before it was written by that client. `undefined` if a hop on the way there is not an address.
 */
export function forwardedClient(header: string, trusted: NetworkSet): Address | undefined {
  let client: Address | undefined;
  for (const hop of header.split(",").reverse()) {
    const text = hop.trim();
    // Some proxies add the client's port.
    client = parseAddress(text) ?? parseAddress(parseEndpoint(text, 1)?.host ?? "");
    if (client === undefined || !trusted.has(client)) break;
  }
  return client;
}
