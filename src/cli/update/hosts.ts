/** Finds the host of a download, with no help from a running server. */
import { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import { Log } from "../../observe/log.ts";
import { Clock } from "../../system/clock.ts";
import { createLookup, findThrough, type LookupServer } from "../../upstreams/bootstrap.ts";
import { loadServers } from "../../upstreams/catalog/servers.ts";
import { Routes, type Routing } from "../../upstreams/routes.ts";
import type { Server } from "../../upstreams/server.ts";
import { Labels } from "../../wire/labels.ts";
import { NameMap } from "../../wire/name-map.ts";
import { nameFromText } from "../../wire/name.ts";
import { reachable, withTransport } from "../server.ts";

/** A source can supply hundreds. */
const MAX_SERVERS_ASKED = 8;

/** The upstreams that can be used now. A source that has yet to be downloaded is no error here. */
export function usableRouting(config: Config, configFile: string): Routing {
  const ignored = new Problems(configFile);
  return new Routes(loadServers(config, ignored), config, ignored).routing;
}

export function createHostLookup(config: Config, routing: Routing): (host: string) => Promise<string[]> {
  const lookupBy = (settings: Config, host: string): Promise<string[]> =>
    createLookup(settings, new Clock(), new Log(() => {}))(host, config.timeout);
  const ownListeners = {
    ...config,
    ignore_system_dns: true,
    bootstrap_resolvers: config.listen_addresses.map(reachable),
  };
  const hasBootstrap =
    !config.ignore_system_dns || config.bootstrap_resolvers.length + config.fallback_resolvers.length > 0;

  function withoutUpstreams(host: string): Promise<string[]> {
    if (hasBootstrap) return lookupBy(config, host);
    return lookupBy(ownListeners, host).catch((cause: Error) => {
      throw new Error(`${cause.message}; no upstream is usable yet, so add a [static] one or bootstrap_resolvers`, {
        cause,
      });
    });
  }

  function through(servers: Server[], host: string): Promise<string[]> {
    let answered = false;
    const asked = servers.map((server): LookupServer => ({
      name: server.name,
      async exchange(query, timeoutMs) {
        const reply = await withTransport(server, config, (transport) => transport.exchange(query, timeoutMs));
        answered = true;
        return reply;
      },
    }));
    return findThrough(asked, host, config, config.timeout).catch((error: Error) => {
      // A name that the upstreams do not know may be one of the resolver's local names.
      if (!answered || config.listen_addresses.length === 0) throw error;
      return lookupBy(ownListeners, host).catch(() => Promise.reject(error));
    });
  }

  return async (host) => {
    if (host === "localhost") return ["127.0.0.1", "::1"];
    const servers = serversFor(host, routing);
    return servers.length > 0 ? through(servers, host) : withoutUpstreams(host);
  };
}

function serversFor(host: string, { forwarded, sets, defaultSet, servers }: Routing): Server[] {
  const set = new NameMap(forwarded).closest(new Labels().read(nameFromText(host))) ?? defaultSet;
  const names = sets.get(set)?.flatMap((step) => (Array.isArray(step) ? step : [])) ?? [];
  // Drawn afresh each time, so that a few dead servers cannot fail every try.
  while (names.length > MAX_SERVERS_ASKED) names.splice(Math.floor(Math.random() * names.length), 1);
  return names.flatMap((name) => servers.get(name) ?? []);
}
