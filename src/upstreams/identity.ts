/** What makes two upstream sets the same, so that one may be given the other's cached answers. */
import type { Config } from "../config/schema.ts";
import { formatEndpoint } from "../wire/address.ts";
import type { Server, Target } from "./server.ts";

/** A general set answers for any name. The default one is general too, and the others serve forwarded domains. */
export type Role = "default" | "general" | "forwarded";

/**
 * The number in a cache key, and so in snapshots and in Redis. It is a hash of all that decides what a set answers,
 * and of no label. `trust` stands for the trust anchors, if answers are validated.
 */
export function numberOfSet(
  steps: (Server[] | { resolvConf: string })[],
  role: Role,
  config: Config,
  trust?: string,
): number {
  const identity = {
    steps: steps.map((step) => (Array.isArray(step) ? identifyServers(step, config) : step.resolvConf)),
    // Only the default set sends it, and a server may choose its filters by it.
    meta: role === "default" ? config.query_meta : undefined,
    validation: trust && { trust, fromRoot: role !== "forwarded" },
  };
  return Bun.hash.xxHash32(JSON.stringify(identity)) | 1;
}

function identifyServers(servers: Server[], { lb_strategy }: Config): string[] {
  const identities = servers.map(({ target }) => JSON.stringify(identify(target)));
  return lb_strategy === "ordered" ? identities : identities.toSorted();
}

/** The server's address, how it is authenticated, and our client certificate. Tuning is left out. */
function identify(target: Target): unknown[] {
  const way = [target.protocol, formatEndpoint(target.endpoint), "proxy" in target && target.proxy !== undefined];
  if ("providerKey" in target)
    return [
      ...way,
      target.providerName,
      target.providerKey.toHex(),
      (target.relays ?? []).map(formatEndpoint).toSorted(),
    ];
  if (!("pins" in target)) return way;
  const pins = target.pins.map((pin) => pin.toHex()).toSorted();
  return [...way, target.address, "path" in target && target.path, pins, target.ca, target.identity?.cert];
}
