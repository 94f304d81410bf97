/** The addresses that the configuration listens on, and which thread binds each. */
import type { EncryptedListener } from "../../config/listeners.ts";
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import type { SocketKind } from "../../listeners/bind.ts";
import { type Endpoint, formatEndpoint, sameHost } from "../../wire/address.ts";

export type ListenerKind = "udp" | "tcp" | "tls" | "https" | "quic";

export interface ListenAddress {
  kind: ListenerKind;
  endpoint: Endpoint;
  /** Whether an `https` listener has a UDP socket too. */
  http3?: boolean;
  /** If this is one of the host's addresses, bound beside a wildcard: the wildcard's `nameOf`. */
  wildcard?: string;
}

export interface BoundAddress extends ListenAddress {
  /** -1 if the worker must bind. */
  fd: number;
}

/** Why a listener could not be opened. */
export interface ListenFault {
  message: string;
  /** Whether a wildcard listener takes its clients meanwhile. */
  isCovered: boolean;
}

export const SETTINGS_OF: Partial<Record<ListenerKind, EncryptedListener>> = {
  tls: "local_dot",
  https: "local_doh",
  quic: "local_doq",
};

const FIRST_UNPRIVILEGED_PORT = 1024;

export function listenAddressesOf(config: Config): ListenAddress[] {
  const at = (kind: ListenerKind, endpoints: Endpoint[]): ListenAddress[] =>
    endpoints.map((endpoint) => ({ kind, endpoint }));
  return [
    ...at("udp", config.listen_addresses),
    ...at("tcp", config.listen_addresses),
    ...at("tls", config.local_dot.listen_addresses),
    ...at("https", config.local_doh.listen_addresses).map((address) => ({ ...address, http3: config.local_doh.http3 })),
    ...at("quic", config.local_doq.listen_addresses),
  ];
}

/** Such as `udp 127.0.0.1:53`. */
export function nameOf({ kind, endpoint }: ListenAddress): string {
  return `${kind} ${formatEndpoint(endpoint)}`;
}

export function socketKindOf({ kind }: ListenAddress): SocketKind {
  return kind === "udp" || kind === "quic" ? "udp" : "tcp";
}

export function isWildcard({ endpoint: { host } }: ListenAddress): boolean {
  return sameHost(host, "0.0.0.0") || sameHost(host, "::");
}

export function takesDatagrams(address: ListenAddress): boolean {
  return socketKindOf(address) === "udp" || address.http3 === true;
}

/** Bun's HTTP and QUIC servers cannot take over a descriptor, so for those a worker must bind. */
export function workerBinds({ kind }: ListenAddress): boolean {
  return kind === "https" || kind === "quic";
}

/** Whether `user_name` must wait until the workers have bound this port. They cannot bind it again afterwards. */
export function bindsAsRoot(address: ListenAddress): boolean {
  return workerBinds(address) && address.endpoint.port < FIRST_UNPRIVILEGED_PORT;
}

/** Whether such a port may be bound long after the start, so that `user_name` must keep CAP_NET_BIND_SERVICE. */
export function bindsLate(config: Config): boolean {
  return listenAddressesOf(config).some((address) => {
    const key = SETTINGS_OF[address.kind];
    return bindsAsRoot(address) && key !== undefined && config[key].wait_for_certificate;
  });
}

export function checkListenAddresses(config: Config, problems: Problems): void {
  const taken = new Set<string>();
  for (const address of listenAddressesOf(config)) {
    const key = SETTINGS_OF[address.kind];
    const endpoint = formatEndpoint(address.endpoint);
    const socket = `${socketKindOf(address)} ${endpoint}`;
    if (taken.has(socket) && address.kind !== "tcp")
      problems.error(key ?? "listen_addresses", `${endpoint} is listed twice; remove one`);
    taken.add(socket);
    if (key === undefined || !config.user_name || !bindsAsRoot(address) || bindsLate(config)) continue;
    const needs =
      address.kind === "https" && config.local_doh.tls
        ? "a renewed certificate or a replaced worker"
        : "a replaced worker";
    const fix = "start as that user with CAP_NET_BIND_SERVICE instead";
    problems.warn(key, `${needs} needs a new bind on ${endpoint}, which user_name forbids; ${fix}`);
  }
  if (config.local_doh.http3 && !config.local_doh.tls) problems.error("local_doh.http3", "needs tls; remove one");
}
