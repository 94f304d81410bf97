/** Finds out when an upstream forwards back to this resolver. */
import { networkInterfaces } from "node:os";
import type { Log } from "../observe/log.ts";
import type { Query } from "../query/query.ts";
import { type Endpoint, formatEndpoint, isUnspecified, parseAddress, sameHost } from "../wire/address.ts";
import { recursiveQuery } from "../wire/edns.ts";
import { nameFromText, nameToText } from "../wire/name.ts";
import { RecordType } from "../wire/types.ts";
import type { Server } from "./server.ts";

/** A marked query goes to a server that is failing. If it arrives here, that server is part of a loop. */
export class LoopDetector {
  readonly #servers = new Map<string, Server>();

  /** `secret` is the same in all workers, since any of them may get the query back. */
  constructor(
    private readonly secret: string,
    private readonly log: Log,
  ) {}

  watch(server: Server): void {
    this.#servers.set(this.#markOf(server), server);
  }

  markedQuery(server: Server): Uint8Array {
    return recursiveQuery(nameFromText(this.#markOf(server)), RecordType.TXT);
  }

  cameBack(query: Query): boolean {
    const server = query.type === RecordType.TXT ? this.#servers.get(nameToText(query.key.name)) : undefined;
    if (server !== undefined) this.log.error(`forwarding loop: upstream ${server.name} sends our queries back to us`);
    return server !== undefined;
  }

  /** Under example.com, because forwarders keep `.test` and `.invalid` to themselves. */
  #markOf({ name }: Server): string {
    return `${Bun.SHA256.hash(`${this.secret} ${name}`, "hex").slice(0, 16)}.loop-check.example.com`;
  }
}

/** The shortest loop can be seen in the configuration: a plain upstream at one of our own addresses. */
export function loopIn(servers: Iterable<Server>, listeners: Endpoint[]): string | undefined {
  for (const { name, target } of servers) {
    if ((target.protocol !== "udp" && target.protocol !== "tcp") || target.proxy !== undefined) continue;
    const own = listeners.find(
      ({ host, port }) => port === target.endpoint.port && reaches(target.endpoint.host, host),
    );
    if (own !== undefined) return `upstream '${name}' is this resolver's own ${formatEndpoint(own)}, a forwarding loop`;
  }
  return undefined;
}

function reaches(host: string, listening: string): boolean {
  const address = parseAddress(listening);
  if (address === undefined || !isUnspecified(address)) return sameHost(host, listening);
  if (host.includes(":") && !listening.includes(":")) return false;
  const local = Object.values(networkInterfaces()).flatMap((each) => each ?? []);
  // Other loopback addresses may be someone else's: Docker redirects 127.0.0.11. A loop there is found while serving.
  return sameHost(host, "127.0.0.1") || local.some((each) => sameHost(host, each.address));
}
