/** The servers under test, as data. Each peer is tuned for one core, and calls nothing but its upstreams. */
import type { Cores } from "./machine.ts";
import { RESOLVER, toolPath } from "./processes.ts";
import type { Settings } from "./rounds.ts";
import type { Link } from "./veth.ts";

export interface Ports {
  port: number;
  /** Free for a server that listens for DoT or DoH. */
  dotPort: number;
  dohPort: number;
  upstreamPorts: number[];
  /** The load comes this way, if not by loopback. `port` is open on both. */
  link?: Link;
}

export interface Server {
  name: string;
  /** Ratios compare each subject with the best peer. */
  role: "subject" | "peer" | "floor";
  /** Written to the folder in which the command runs. */
  files(ports: Ports): Record<string, string>;
  command(ports: Ports): string[];
  /** It gets a veth pair, whose two ends receive on these cores. */
  veth?: Cores;
  /** It must take its load from that pair by XDP. */
  xdp?: boolean;
}

export const overVeth = (servers: Server[], cores: Cores): Server[] =>
  servers.map((each) => ({ ...each, veth: cores }));

/** The resolver's defaults, which the peers get too, so that memory compares like with like. */
export const CACHE_ENTRIES = 65_536;
const QUERIES_IN_FLIGHT = 4096;

const SOCKET_BUFFER_BYTES = 4 * 2 ** 20;

/** Lines for a configuration file. */
type Extra = string | ((ports: Ports) => string);

const textOf = (extra: Extra, ports: Ports): string => (typeof extra === "string" ? extra : extra(ports));

const lines = (ports: number[], line: (port: number) => string): string => ports.map(line).join("\n");

export const floor: Server = {
  name: "floor",
  role: "floor",
  files: () => ({}),
  command: ({ port, link }) => [toolPath("floor"), String(port), ...(link ? ["everywhere"] : [])],
};

/** With defaults for all that `toml` leaves out. */
export function resolver(name: string, toml: Extra = "", workers: number = 1): Server {
  return {
    name,
    role: "subject",
    files: ({ port, upstreamPorts, ...others }) => ({
      "resolver.toml": `
        listen_addresses = ['127.0.0.1:${port}'${others.link ? `, '${others.link.address}:${port}'` : ""}]
        workers = ${workers}
        server_names = [${upstreamPorts.map((each) => `'u${each}'`).join(", ")}]
        ${textOf(toml, { port, upstreamPorts, ...others })}
        ${lines(upstreamPorts, (each) => `[static.u${each}]\nurl = 'udp://127.0.0.1:${each}'`)}`,
    }),
    command: () => [RESOLVER, "--config", "resolver.toml"],
  };
}

/** A resolver, and the same again for each other build. */
export function eachBuild(server: Server, { binaries }: Settings): Server[] {
  const others = binaries.map(({ name, path }): Server => ({
    ...server,
    name: `${server.name} (${name})`,
    command: (ports) => server.command(ports).with(0, path),
  }));
  return [server, ...others];
}

/** Answers 0.0.0.0 for the names in `file`. */
export function blocking(name: string, file: string): Server {
  return resolver(name, `blocked_query_response = 'null'\n[lists.bench]\nfiles = ['${file}']`);
}

/** With a packet cache. Its rings of recent queries cannot be turned off in 1.7, so they are kept small. */
export function dnsdist(name: string, lua: Extra = ""): Server {
  return {
    name,
    role: "peer",
    files: ({ port, upstreamPorts, ...others }) => ({
      "dnsdist.conf": `
        setSecurityPollSuffix("")
        setLocal("127.0.0.1:${port}")
        ${others.link ? `addLocal("${others.link.address}:${port}")` : ""}
        setUDPSocketBufferSizes(${SOCKET_BUFFER_BYTES}, ${SOCKET_BUFFER_BYTES})
        setMaxUDPOutstanding(${QUERIES_IN_FLIGHT})
        setMaxTCPClientThreads(1)
        setRingBuffersSize(16, 1)
        ${lines(upstreamPorts, (each) => `newServer({ address = "127.0.0.1:${each}" }):setUp()`)}
        getPool(""):setCache(newPacketCache(${CACHE_ENTRIES}, { numberOfShards = 1 }))
        ${textOf(lua, { port, upstreamPorts, ...others })}`,
    }),
    command: () => ["dnsdist", "--supervised", "--disable-syslog", "-C", "dnsdist.conf"],
  };
}

/** One thread, forwarding everything, without the validator. `settings` go in the `server:` clause, and win. */
export function unbound(name: string, settings: string = ""): Server {
  return {
    name,
    role: "peer",
    files: ({ port, upstreamPorts, link }) => ({
      "unbound.conf": `
        server:
          interface: 127.0.0.1@${port}
          ${link ? `interface: ${link.address}@${port}\naccess-control: ${link.clients}.0.0/16 allow` : ""}
          outgoing-interface: 127.0.0.1
          do-ip6: no
          do-not-query-localhost: no
          username: ""
          chroot: ""
          directory: ""
          pidfile: ""
          use-syslog: no
          verbosity: 0
          num-threads: 1
          module-config: "iterator"
          num-queries-per-thread: ${QUERIES_IN_FLIGHT}
          so-rcvbuf: ${SOCKET_BUFFER_BYTES}
          so-sndbuf: ${SOCKET_BUFFER_BYTES}
          msg-cache-size: 32m
          rrset-cache-size: 32m
          rrset-roundrobin: no
          minimal-responses: yes
          ${settings}
        forward-zone:
          name: "."
          ${lines(upstreamPorts, (each) => `forward-addr: 127.0.0.1@${each}`)}
      `,
    }),
    command: () => ["unbound", "-d", "-c", "unbound.conf"],
  };
}

export const BATCHED = "setUDPMultipleMessagesVectorSize(64)";

/** dnsdist runs both with and without `recvmmsg`, since either can win, depending on the load. */
export const PEERS: Server[] = [
  dnsdist("dnsdist, batched", BATCHED),
  dnsdist("dnsdist, unbatched"),
  unbound("Unbound"),
];
