/** The listening sockets. The main thread keeps them, since a new worker cannot bind once privileges are dropped. */
import { networkInterfaces } from "node:os";
import { type BindOptions, bindSocket } from "../../listeners/bind.ts";
import { explainTakenPort } from "../../listeners/port-owner.ts";
import type { Log } from "../../observe/log.ts";
import { messageOf } from "../../system/errors.ts";
import { libc } from "../../system/libc.ts";
import { getOption, IPV6_V6ONLY } from "../../system/socket-options.ts";
import { type Endpoint, sameHost } from "../../wire/address.ts";
import {
  type BoundAddress,
  isWildcard,
  type ListenAddress,
  nameOf,
  socketKindOf,
  takesDatagrams,
  workerBinds,
} from "../common/listen-addresses.ts";
import type { Inheritance, InheritedSocket } from "./inherit.ts";

const UNBOUND = -1;
const ANY_IPV4 = "0.0.0.0";

const FIXES: Record<string, string> = {
  EACCES: "a port below 1024 needs root or CAP_NET_BIND_SERVICE",
  EADDRNOTAVAIL: "this host does not have that address",
  EAFNOSUPPORT: "IPv6 is switched off on this host",
};

export class Ports {
  /** By `nameOf`, with a descriptor for each worker unless they were inherited. */
  readonly #bindings = new Map<string, { address: ListenAddress; fds: number[]; isFromSystemd: boolean }>();
  #unclaimed: InheritedSocket[];
  readonly #wildcards: ListenAddress[];
  /** The names of the host's addresses under a wildcard, including those that could not be bound. */
  readonly #followed = new Set<string>();

  /** Takes what it inherits, binds the rest, or throws and holds none. */
  constructor(
    configured: ListenAddress[],
    { sockets, predecessor }: Inheritance,
    private readonly workers: number,
    private readonly log: Log,
  ) {
    const addresses = withDualStack(configured);
    this.#unclaimed = sockets;
    this.#wildcards = addresses.filter((address) => takesDatagrams(address) && isWildcard(address));
    try {
      // Shared sockets would silently split the port with another running copy. An unshared bind finds that out.
      const foreign = addresses.filter(
        (address) => predecessor === undefined && !sockets.some((socket) => sameAddress(socket, address)),
      );
      for (const address of foreign) libc.close(bindOrExplain(address, { shared: false }));
      for (const address of addresses) this.#bind(address, { shared: true });
      this.followAddresses();
      for (const socket of sockets)
        if (socket.isFromSystemd && !this.#bindings.has(nameOf(socket))) this.#bind(socket, { shared: true });
      for (const { fd } of this.#unclaimed.splice(0)) libc.close(fd);
      if (this.#bindings.size === 0) throw new Error("nothing to listen on; add an address to listen_addresses");
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Those that were asked for, without the ones that follow the host's addresses. */
  get names(): string[] {
    return [...this.#bindings.keys()].filter((name) => !this.#followed.has(name));
  }

  /** An inherited IPv6 wildcard may carry IPv4 too. */
  get udpEndpoints(): Endpoint[] {
    return [...this.#bindings.values()].flatMap(({ address, fds: [fd] }) => {
      if (address.kind !== "udp") return [];
      const isDualStack = isWildcard(address) && getOption(fd, IPV6_V6ONLY) === 0;
      return isDualStack ? [address.endpoint, { ...address.endpoint, host: ANY_IPV4 }] : address.endpoint;
    });
  }

  /** Every descriptor, for a successor. */
  get sockets(): InheritedSocket[] {
    return [...this.#bindings.values()].flatMap(({ address, fds, isFromSystemd }) =>
      fds.map((fd) => ({ ...address, fd, isFromSystemd })),
    );
  }

  /** `worker` counts from 1. QUIC endpoints cannot share a port, so the first worker has them all. */
  addressesFor(worker: number): BoundAddress[] {
    return [...this.#bindings.values()].flatMap(({ address, fds }) => {
      if (workerBinds(address)) return address.kind !== "quic" || worker === 1 ? { ...address, fd: UNBOUND } : [];
      // Inherited sockets may be fewer or more than the workers. Each needs a worker, and each worker needs a socket.
      const turns = Math.min(fds.length, this.workers);
      return fds.filter((_, index) => index % turns === (worker - 1) % turns).map((fd) => ({ ...address, fd }));
    });
  }

  /**
   * Gives each of the host's addresses a UDP socket of its own. On a wildcard, Bun's QUIC may reply from another address
   * than was asked, and plain DNS costs more. Returns whether the sockets changed.
   */
  followAddresses(): boolean {
    const wanted = new Map(this.#wildcards.flatMap(atLocalAddresses).map((address) => [nameOf(address), address]));
    const gone = [...this.#followed].filter((name) => !wanted.has(name));
    const added = [...wanted].filter(([name]) => !this.#followed.has(name) && !this.#bindings.has(name));
    for (const name of gone) this.#unbind(name);
    for (const [name, address] of added) {
      try {
        this.#bind(address, { shared: true, early: true });
      } catch {
        this.#unbind(name);
        this.log.info(`cannot bind the new address ${address.endpoint.host}, so the wildcard socket serves it`);
      }
      this.#followed.add(name);
    }
    return gone.length + added.length > 0;
  }

  close(): void {
    for (const name of this.#bindings.keys()) this.#unbind(name);
  }

  #bind(address: ListenAddress, options: BindOptions): void {
    const inherited = this.#unclaimed.filter((socket) => sameAddress(socket, address));
    this.#unclaimed = this.#unclaimed.filter((socket) => !inherited.includes(socket));
    const fds = inherited.map(({ fd }) => fd);
    this.#bindings.set(nameOf(address), {
      address,
      fds,
      isFromSystemd: inherited.some(({ isFromSystemd }) => isFromSystemd),
    });
    if (inherited.length > 0 || workerBinds(address)) return;
    while (fds.length < this.workers) fds.push(bindOrExplain(address, options));
  }

  #unbind(name: string): void {
    const fds = this.#bindings.get(name)?.fds ?? [];
    for (const fd of fds) libc.close(fd);
    this.#bindings.delete(name);
    this.#followed.delete(name);
  }
}

function bindOrExplain(address: ListenAddress, options: BindOptions): number {
  try {
    return bindSocket(socketKindOf(address), address.endpoint, options);
  } catch (error) {
    const code = messageOf(error);
    const cause =
      code === "EADDRINUSE"
        ? explainTakenPort(socketKindOf(address), address.endpoint, "listen_addresses")
        : FIXES[code];
    throw new Error(`cannot listen on ${nameOf(address)}: ${cause ?? code}`, { cause: error });
  }
}

function sameAddress(a: ListenAddress, b: ListenAddress): boolean {
  return a.kind === b.kind && a.endpoint.port === b.endpoint.port && sameHost(a.endpoint.host, b.endpoint.host);
}

/** `[::]` covers IPv4 too, as it does in dnscrypt-proxy. Each family gets a socket of its own. */
function withDualStack(addresses: ListenAddress[]): ListenAddress[] {
  const implied = addresses
    .filter(isWildcard)
    .map((address) => ({ ...address, endpoint: { ...address.endpoint, host: ANY_IPV4 } }));
  return [...new Map([...addresses, ...implied].map((address) => [nameOf(address), address])).values()];
}

/** Bun's QUIC cannot bind a link-local address. It need not: the kernel replies to a link-local client from one. */
function atLocalAddresses(address: ListenAddress): ListenAddress[] {
  const { host, port } = address.endpoint;
  return Object.values(networkInterfaces())
    .flatMap((addresses) => addresses ?? [])
    .filter(({ family }) => (family === "IPv4") === (host === ANY_IPV4))
    .filter(({ scopeid }) => !scopeid || !workerBinds(address))
    .map(({ address: local, scopeid }) => (scopeid ? `${local}%${scopeid}` : local))
    .map((local) => ({ ...address, endpoint: { host: local, port }, wildcard: nameOf(address) }));
}
