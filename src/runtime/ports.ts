/** The listening sockets. The main thread keeps them, since a new worker cannot bind once privileges are dropped. */
import { networkInterfaces } from "node:os";
import { type BindOptions, bindSocket } from "../listeners/bind.ts";
import type { Log } from "../observe/log.ts";
import { messageOf } from "../system/errors.ts";
import { libc } from "../system/libc.ts";
import { sameHost } from "../wire/address.ts";
import { type Door, nameOf, socketKindOf, workerBinds } from "./doors.ts";

export interface BoundDoor extends Door {
  /** `UNBOUND` if the worker must bind. */
  fd: number;
}

const UNBOUND = -1;
const ANY_IPV4 = "0.0.0.0";

const FIXES: Record<string, string> = {
  EADDRINUSE: "another program has that port; stop it, or change listen_addresses",
  EACCES: "a port below 1024 needs root or CAP_NET_BIND_SERVICE",
  EADDRNOTAVAIL: "this host does not have that address",
  EAFNOSUPPORT: "IPv6 is switched off on this host",
};

export class Ports {
  /** By the door's name, with a descriptor for each worker. */
  readonly #bindings = new Map<string, { door: Door; fds: number[] }>();
  readonly #wildcards: Door[];
  /** The doors that follow the host's addresses, with those that could not be bound. */
  readonly #followed = new Set<string>();

  /** Binds them all, or throws and holds none. */
  constructor(
    configured: Door[],
    private readonly workers: number,
    private readonly log: Log,
  ) {
    const doors = withDualStack(configured);
    this.#wildcards = doors.filter((door) => door.kind === "udp" && isWildcard(door));
    try {
      // Shared sockets would silently split the port with another running copy. An unshared bind finds that out.
      for (const door of doors) libc.close(bindOrExplain(door, { shared: false }));
      for (const door of doors) this.#bind(door, { shared: true });
    } catch (error) {
      this.close();
      throw error;
    }
    this.followAddresses();
  }

  /** `worker` counts from 1. QUIC endpoints cannot share a port, so the first worker has them all. */
  doorsOf(worker: number): BoundDoor[] {
    return [...this.#bindings.values()]
      .filter(({ door }) => door.kind !== "quic" || worker === 1)
      .map(({ door, fds }) => ({ ...door, fd: fds.at(worker - 1) ?? UNBOUND }));
  }

  /**
   * A wildcard socket may reply from another address than was asked, which clients reject (RFC 2181 §4.1). So each of
   * the host's addresses gets a UDP socket of its own. Returns whether the sockets changed.
   */
  followAddresses(): boolean {
    const wanted = new Map(this.#wildcards.flatMap(atLocalAddresses).map((door) => [nameOf(door), door]));
    const gone = [...this.#followed].filter((name) => !wanted.has(name));
    const added = [...wanted].filter(([name]) => !this.#followed.has(name) && !this.#bindings.has(name));
    for (const name of gone) this.#unbind(name);
    for (const [name, door] of added) {
      try {
        this.#bind(door, { shared: true, early: true });
      } catch {
        this.#unbind(name);
        this.log.warn(
          `cannot bind the new address ${door.endpoint.host}, so its UDP replies may come from another; restart`,
        );
      }
      this.#followed.add(name);
    }
    return gone.length + added.length > 0;
  }

  close(): void {
    for (const name of this.#bindings.keys()) this.#unbind(name);
  }

  #bind(door: Door, options: BindOptions): void {
    const fds: number[] = [];
    this.#bindings.set(nameOf(door), { door, fds });
    while (!workerBinds(door) && fds.length < this.workers) fds.push(bindOrExplain(door, options));
  }

  #unbind(name: string): void {
    for (const fd of this.#bindings.get(name)?.fds ?? []) libc.close(fd);
    this.#bindings.delete(name);
    this.#followed.delete(name);
  }
}

function bindOrExplain(door: Door, options: BindOptions): number {
  try {
    return bindSocket(socketKindOf(door), door.endpoint, options);
  } catch (error) {
    throw new Error(`cannot listen on ${nameOf(door)}: ${FIXES[messageOf(error)] ?? messageOf(error)}`, {
      cause: error,
    });
  }
}

function isWildcard({ endpoint: { host } }: Door): boolean {
  return sameHost(host, ANY_IPV4) || sameHost(host, "::");
}

/** `[::]` covers IPv4 too, as it does in dnscrypt-proxy. Each family gets a socket of its own. */
function withDualStack(doors: Door[]): Door[] {
  const implied = doors
    .filter(isWildcard)
    .map(({ kind, endpoint: { port } }) => ({ kind, endpoint: { host: ANY_IPV4, port } }));
  return [...new Map([...doors, ...implied].map((door) => [nameOf(door), door])).values()];
}

function atLocalAddresses({ kind, endpoint: { host, port } }: Door): Door[] {
  return Object.values(networkInterfaces())
    .flatMap((addresses) => addresses ?? [])
    .filter(({ family }) => (family === "IPv4") === (host === ANY_IPV4))
    .map(({ address, scopeid }) => ({ kind, endpoint: { host: scopeid ? `${address}%${scopeid}` : address, port } }));
}
