/** The listening sockets. The main thread keeps them, since a new worker cannot bind once privileges are dropped. */
import { networkInterfaces } from "node:os";
import { type BindOptions, bindSocket, type SocketKind } from "../listeners/bind.ts";
import type { Log } from "../observe/log.ts";
import { messageOf } from "../system/errors.ts";
import { libc } from "../system/libc.ts";
import { type Endpoint, formatEndpoint, sameHost } from "../wire/address.ts";

export interface BoundSocket {
  /** Such as `udp 127.0.0.1:53`. */
  id: string;
  kind: SocketKind;
  fd: number;
}

interface Binding {
  kind: SocketKind;
  /** One for each worker. */
  fds: number[];
}

const ANY_IPV4 = "0.0.0.0";

const FIXES: Record<string, string> = {
  EADDRINUSE: "another program has that port; stop it, or change listen_addresses",
  EACCES: "a port below 1024 needs root or CAP_NET_BIND_SERVICE",
  EADDRNOTAVAIL: "this host does not have that address",
  EAFNOSUPPORT: "IPv6 is switched off on this host",
};

export class Ports {
  readonly #bindings = new Map<string, Binding>();
  readonly #wildcards: Endpoint[];
  /** The ids of the sockets that follow the host's addresses, with those that could not be bound. */
  readonly #followed = new Set<string>();

  /** Binds them all, or throws and holds none. */
  constructor(
    addresses: Endpoint[],
    private readonly workers: number,
    private readonly log: Log,
  ) {
    const endpoints = withDualStack(addresses);
    const sockets = endpoints.flatMap((endpoint) => (["udp", "tcp"] as const).map((kind) => ({ kind, endpoint })));
    this.#wildcards = endpoints.filter(isWildcard);
    try {
      // Shared sockets would silently split the port with another running copy. An unshared bind finds that out.
      for (const { kind, endpoint } of sockets) libc.close(bindOrExplain(kind, endpoint, { shared: false }));
      for (const { kind, endpoint } of sockets) this.#bind(kind, endpoint, { shared: true });
    } catch (error) {
      this.close();
      throw error;
    }
    this.followAddresses();
  }

  /** `worker` counts from 1. */
  socketsOf(worker: number): BoundSocket[] {
    return [...this.#bindings].map(([id, { kind, fds }]) => ({ id, kind, fd: fds[worker - 1] }));
  }

  /**
   * A wildcard socket may reply from another address than was asked, which clients reject (RFC 2181 §4.1). So each of
   * the host's addresses gets a UDP socket of its own. Returns whether the sockets changed.
   */
  followAddresses(): boolean {
    const wanted = new Map(
      this.#wildcards.flatMap(localEndpoints).map((endpoint) => [idOf("udp", endpoint), endpoint]),
    );
    const gone = [...this.#followed].filter((id) => !wanted.has(id));
    const added = [...wanted].filter(([id]) => !this.#followed.has(id) && !this.#bindings.has(id));
    for (const id of gone) this.#unbind(id);
    for (const [id, endpoint] of added) {
      this.#followed.add(id);
      try {
        this.#bind("udp", endpoint, { shared: true, early: true });
      } catch {
        this.#unbind(id);
        this.#followed.add(id);
        this.log.warn(
          `cannot bind the new address ${endpoint.host}, so its UDP replies may come from another; restart`,
        );
      }
    }
    return gone.length + added.length > 0;
  }

  close(): void {
    for (const id of this.#bindings.keys()) this.#unbind(id);
  }

  #bind(kind: SocketKind, endpoint: Endpoint, options: BindOptions): void {
    const fds: number[] = [];
    this.#bindings.set(idOf(kind, endpoint), { kind, fds });
    while (fds.length < this.workers) fds.push(bindOrExplain(kind, endpoint, options));
  }

  #unbind(id: string): void {
    for (const fd of this.#bindings.get(id)?.fds ?? []) libc.close(fd);
    this.#bindings.delete(id);
    this.#followed.delete(id);
  }
}

function idOf(kind: SocketKind, endpoint: Endpoint): string {
  return `${kind} ${formatEndpoint(endpoint)}`;
}

function bindOrExplain(kind: SocketKind, endpoint: Endpoint, options: BindOptions): number {
  try {
    return bindSocket(kind, endpoint, options);
  } catch (error) {
    throw new Error(`cannot listen on ${idOf(kind, endpoint)}: ${FIXES[messageOf(error)] ?? messageOf(error)}`, {
      cause: error,
    });
  }
}

function isWildcard({ host }: Endpoint): boolean {
  return sameHost(host, ANY_IPV4) || sameHost(host, "::");
}

/** `[::]` covers IPv4 too, as it does in dnscrypt-proxy. */
function withDualStack(endpoints: Endpoint[]): Endpoint[] {
  const implied = endpoints.filter(isWildcard).map(({ port }) => ({ host: ANY_IPV4, port }));
  return [...new Map([...endpoints, ...implied].map((endpoint) => [formatEndpoint(endpoint), endpoint])).values()];
}

function localEndpoints({ host, port }: Endpoint): Endpoint[] {
  return Object.values(networkInterfaces())
    .flatMap((addresses) => addresses ?? [])
    .filter(({ family }) => (family === "IPv4") === (host === ANY_IPV4))
    .map(({ address, scopeid }) => ({ host: scopeid ? `${address}%${scopeid}` : address, port }));
}
