/** The ways in: which listeners the configuration asks for, and how a worker opens each. */
import type { EncryptedListener } from "../../config/listeners.ts";
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import type { SocketKind } from "../../listeners/bind.ts";
import { type Endpoint, formatEndpoint, sameHost } from "../../wire/address.ts";

export type ListenerKind = "udp" | "tcp" | "tls" | "https" | "quic";

export interface ListenAddress {
  kind: ListenerKind;
  endpoint: Endpoint;
  /** Whether an `https` door has a UDP socket too. */
  http3?: boolean;
  /** The name of the wildcard door for which this one takes the datagrams to one of the host's addresses. */
  wildcard?: string;
}

/** Why a door could not be opened. */
export interface ListenFault {
  message: string;
  /** Whether a wildcard door takes its clients meanwhile. */
  isCovered: boolean;
}

export const SETTINGS_OF: Partial<Record<ListenerKind, EncryptedListener>> = {
  tls: "local_dot",
  https: "local_doh",
  quic: "local_doq",
};

const FIRST_UNPRIVILEGED_PORT = 1024;

export function listenAddressesOf(config: Config): ListenAddress[] {
  const doors = (kind: ListenerKind, endpoints: Endpoint[]): ListenAddress[] =>
    endpoints.map((endpoint) => ({ kind, endpoint }));
  return [
    ...doors("udp", config.listen_addresses),
    ...doors("tcp", config.listen_addresses),
    ...doors("tls", config.local_dot.listen_addresses),
    ...doors("https", config.local_doh.listen_addresses).map((door) => ({ ...door, http3: config.local_doh.http3 })),
    ...doors("quic", config.local_doq.listen_addresses),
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

export function takesDatagrams(door: ListenAddress): boolean {
  return socketKindOf(door) === "udp" || door.http3 === true;
}

/** Bun's HTTP and QUIC servers cannot take over a descriptor, so for those a worker must bind. */
export function workerBinds({ kind }: ListenAddress): boolean {
  return kind === "https" || kind === "quic";
}

/** Whether `user_name` must wait until the workers have bound their ports, after which none can again. */
export function bindsAsRoot(door: ListenAddress): boolean {
  return workerBinds(door) && door.endpoint.port < FIRST_UNPRIVILEGED_PORT;
}

/** Whether such a port may have to be bound long after the start, so that `user_name` must keep the right to. */
export function bindsLate(config: Config): boolean {
  return listenAddressesOf(config).some((door) => {
    const key = SETTINGS_OF[door.kind];
    return bindsAsRoot(door) && key !== undefined && config[key].wait_for_certificate;
  });
}

export function checkListenAddresses(config: Config, problems: Problems): void {
  const doors = listenAddressesOf(config);
  const taken = new Set<string>();
  for (const door of doors) {
    const key = SETTINGS_OF[door.kind];
    const address = formatEndpoint(door.endpoint);
    const socket = `${socketKindOf(door)} ${address}`;
    if (taken.has(socket) && door.kind !== "tcp")
      problems.error(key ?? "listen_addresses", `${address} is listed twice; remove one`);
    taken.add(socket);
    if (key === undefined || !config.user_name || !bindsAsRoot(door) || bindsLate(config)) continue;
    const needs =
      door.kind === "https" && config.local_doh.tls
        ? "a renewed certificate or a replaced worker"
        : "a replaced worker";
    const fix = "start as that user with CAP_NET_BIND_SERVICE instead";
    problems.warn(key, `${needs} needs a new bind on ${address}, which user_name forbids; ${fix}`);
  }
  if (config.local_doh.http3 && !config.local_doh.tls) problems.error("local_doh.http3", "needs tls; remove one");
}
