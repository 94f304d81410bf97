/** Asking one server from the command line. */
import { isIP } from "node:net";
import { loadConfig, Secrets } from "../config/load.ts";
import { ConfigError, Problems } from "../config/problems.ts";
import { type Config, configSchema } from "../config/schema.ts";
import { Clock } from "../system/clock.ts";
import { createLookup } from "../upstreams/bootstrap.ts";
import { loadServers, type Servers } from "../upstreams/catalog/servers.ts";
import { transportFor } from "../upstreams/connect.ts";
import { plainServer, type Server } from "../upstreams/server.ts";
import type { Transport } from "../upstreams/transport.ts";
import { type Endpoint, isIPv4, isUnspecified, parseAddress, parseEndpoint } from "../wire/address.ts";
import { DNS_PORT } from "../wire/ports.ts";
import { UsageError } from "./command.ts";
import { warningLog } from "./print.ts";
import * as v from "valibot";

const MAINTAIN_EVERY_MS = 100;

/** Connects as the resolver would, with the same relays, proxy and pins, and closes afterwards. */
export async function withTransport<T>(
  server: Server,
  config: Config,
  use: (transport: Transport) => Promise<T>,
): Promise<T> {
  const clock = new Clock();
  const log = warningLog();
  const lookup = createLookup(config, clock, log);
  const transport = transportFor(server.target, { name: server.name, settings: config, clock, log, lookup });
  const maintenance = setInterval(() => transport.maintain(), MAINTAIN_EVERY_MS);
  try {
    return await use(transport);
  } finally {
    clearInterval(maintenance);
    transport.close();
  }
}

/** Tries once for each timeout, and throws the last error. */
export function exchangeWithRetries(
  transport: Transport,
  query: Uint8Array,
  timeoutsMs: number[],
): Promise<Uint8Array> {
  const [timeoutMs, ...rest] = timeoutsMs;
  const reply = transport.exchange(query, timeoutMs);
  return rest.length === 0 ? reply : reply.catch(() => exchangeWithRetries(transport, query, rest));
}

/** The resolver that runs with this configuration, by its first plain listener. */
function ownServer(config: Config): Server {
  const listener = config.listen_addresses.at(0);
  if (listener === undefined) throw new Error("listen_addresses is empty; add an address such as '127.0.0.1:53'");
  return plainServer({ protocol: "udp", endpoint: reachable(listener) });
}

/** The server that an argument such as `127.0.0.1` or `[::1]:5353` names. */
function serverAt(address: string): Server {
  const endpoint = parseEndpoint(address, DNS_PORT);
  if (endpoint !== undefined && isIP(endpoint.host) !== 0) return plainServer({ protocol: "udp", endpoint });
  throw new UsageError(`a server is an IP address, with a port if not ${DNS_PORT}, not '${address}'`);
}

/** Where this host reaches a listener: a wildcard becomes loopback. */
export function reachable({ host, port }: Endpoint): Endpoint {
  const address = parseAddress(host);
  if (address === undefined || !isUnspecified(address)) return { host, port };
  return { host: isIPv4(address) ? "127.0.0.1" : "::1", port };
}

/** Fails only for errors under `key`, so that commands still reach a running resolver after a bad edit. */
export function loadConfigDespiteErrors(file: string, key: keyof Config): Config {
  const problems = new Problems(file);
  const config = loadConfig(problems, key === "admin" ? Secrets.forAdmin : Secrets.forUpstreams);
  const relevant = problems.errors.filter((error) => error.startsWith(`${file}: ${key}`));
  if (relevant.length > 0) throw new ConfigError(relevant);
  return config;
}

/** Any error stops the command: a misspelt relay or proxy must not turn into a direct query. */
export function loadUpstreams(file: string): { servers: Servers; config: Config } {
  const problems = new Problems(file);
  const config = loadConfig(problems);
  const servers = loadServers(config, problems);
  problems.throwIfAny();
  return { servers, config };
}

/** The server at `address`, which needs no configuration, or else the running resolver. */
export function serverToAsk(address: string | undefined, configFile: () => string): [Server, Config] {
  if (address !== undefined) return [serverAt(address), v.parse(configSchema, {})];
  const config = loadConfigDespiteErrors(configFile(), "listen_addresses");
  return [ownServer(config), config];
}
