import { bindSocket } from "../../listeners/bind.ts";
import type { Certificates, TlsCertificate } from "../../listeners/certificates.ts";
import { Connections } from "../../listeners/connections.ts";
import type { Listener, ListenerContext } from "../../listeners/listener.ts";
import { listenTcp } from "../../listeners/tcp.ts";
import { UdpListener } from "../../listeners/udp.ts";
import type { BoundUdpListener, XdpQueue } from "../../listeners/xdp/listener.ts";
import { messageOf } from "../../system/errors.ts";
import { libc } from "../../system/libc.ts";
import { scopeOf } from "../../system/sockaddr.ts";
import { parseAddress } from "../../wire/address.ts";
import {
  type BoundAddress,
  isWildcard,
  type ListenerKind,
  type ListenFault,
  nameOf,
  SETTINGS_OF,
  workerBinds,
} from "../common/listen-addresses.ts";

interface OpenListener {
  kind: ListenerKind;
  listener: Listener;
  certificate: TlsCertificate | undefined;
}

/** One worker's listeners. The encrypted kinds are loaded only if they are configured. */
export class WorkerListeners {
  readonly #open = new Map<string, OpenListener>();
  readonly #connections: Connections;
  readonly #xdp = new Map<number, Listener>();
  #udpSockets: BoundUdpListener[] = [];
  #closed = false;

  constructor(
    private readonly context: ListenerContext,
    private certificates: Certificates,
  ) {
    this.#connections = new Connections(context);
  }

  /** Listens at exactly these addresses and queues from now on. Returns the faults of those that could not be opened. */
  async listen(addresses: BoundAddress[], queues: XdpQueue[]): Promise<ListenFault[]> {
    // XDP listeners close first, since their last replies may need the sockets.
    for (const [fd, listener] of this.#xdp) {
      if (!this.#closed && queues.some(({ socket }) => socket.fd === fd)) continue;
      listener.close();
      this.#xdp.delete(fd);
    }
    const wanted = new Map(
      (this.#closed ? [] : addresses).map((address) => [`${nameOf(address)} ${address.fd}`, address]),
    );
    for (const [name, { listener }] of this.#open) {
      if (wanted.has(name)) continue;
      listener.close(this.#closed);
      this.#open.delete(name);
    }
    const faults: ListenFault[] = [];
    for (const [name, address] of wanted) {
      if (workerBinds(address) && this.#waits(address.kind)) continue;
      // While another process holds the wildcard, binding an address under it would take that process's clients.
      if (
        workerBinds(address) &&
        address.wildcard !== undefined &&
        !this.#open.has(`${address.wildcard} ${address.fd}`)
      )
        continue;
      const certificate = this.#certificateFor(address.kind);
      try {
        if (!this.#open.has(name))
          this.#open.set(name, {
            kind: address.kind,
            certificate,
            listener: await this.#openListener(address, certificate),
          });
      } catch (error) {
        const message = `cannot listen on ${nameOf(address)}: ${messageOf(error)}`;
        faults.push({ message, isCovered: address.wildcard !== undefined });
      }
    }
    if (queues.length > 0) await this.#readQueues(queues, wanted);
    return faults;
  }

  async renew(certificates: Certificates): Promise<void> {
    this.certificates = certificates;
    for (const open of this.#open.values()) {
      const certificate = this.#certificateFor(open.kind);
      if (certificate === undefined || certificate.cert === open.certificate?.cert) continue;
      try {
        await open.listener.renew?.(certificate);
        open.certificate = certificate;
      } catch (error) {
        this.context.log.error(`a ${open.kind} listener keeps its old certificate: ${messageOf(error)}`);
      }
    }
  }

  /** Nothing is opened afterwards. */
  close(): void {
    this.#closed = true;
    void this.listen([], []);
  }

  maintain(): void {
    this.#connections.closeIdle();
    for (const { listener } of this.#open.values()) listener.maintain?.();
    for (const listener of this.#xdp.values()) listener.maintain?.();
  }

  async #readQueues(queues: XdpQueue[], wanted: Map<string, BoundAddress>): Promise<void> {
    const { XdpListener } = await import("../../listeners/xdp/listener.ts");
    this.#udpSockets = [...wanted].flatMap(([name, { endpoint }]) => {
      const listener = this.#open.get(name)?.listener;
      const address = parseAddress(endpoint.host);
      if (!(listener instanceof UdpListener) || address === undefined) return [];
      return { listener, address, port: endpoint.port, scope: scopeOf(endpoint.host) };
    });
    for (const queue of this.#closed ? [] : queues)
      if (!this.#xdp.has(queue.socket.fd))
        this.#xdp.set(queue.socket.fd, new XdpListener(queue, () => this.#udpSockets, this.context));
  }

  #waits(kind: ListenerKind): boolean {
    return this.certificates.waiting.some((listener) => listener === SETTINGS_OF[kind]);
  }

  #certificateFor(kind: ListenerKind): TlsCertificate | undefined {
    const key = SETTINGS_OF[kind];
    return key && this.certificates.byListener[key];
  }

  async #openListener(address: BoundAddress, certificate: TlsCertificate | undefined): Promise<Listener> {
    const { context } = this;
    const { kind, endpoint, fd } = address;
    const besideWildcard = address.wildcard !== undefined;
    if (kind === "udp") return UdpListener.open(fd, context.config.udp_batching, context);
    if (kind === "tcp") return listenTcp(fd, this.#connections, context);
    if (kind === "https")
      return (await import("../../listeners/https/listen.ts")).listenHttps(endpoint, certificate, context, {
        onlyHttp3: besideWildcard,
      });
    if (kind === "tls" && (certificate !== undefined || this.#waits(kind)))
      return (await import("../../listeners/tls.ts")).listenTls(fd, certificate, this.#connections, context);
    if (certificate === undefined) throw new Error("it has no certificate");
    // The port is shared with our sockets for the host's addresses. An unshared bind first detects another process.
    if (isWildcard(address)) libc.close(bindSocket("udp", endpoint, { shared: false }));
    const shared = besideWildcard || isWildcard(address);
    return (await import("../../listeners/quic.ts")).listenQuic(endpoint, certificate, context, { shared });
  }
}
