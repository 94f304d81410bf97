import type { Certificate, Certificates } from "../listeners/certificates.ts";
import { Connections } from "../listeners/connections.ts";
import type { Listener, ListenerContext } from "../listeners/listener.ts";
import { listenTcp } from "../listeners/tcp.ts";
import { UdpListener } from "../listeners/udp.ts";
import { messageOf } from "../system/errors.ts";
import { type DoorKind, nameOf, SETTINGS_OF } from "./doors.ts";
import type { BoundDoor } from "./ports.ts";

/** One worker's listeners. The encrypted kinds are loaded only if they are configured. */
export class WorkerListeners {
  readonly #open = new Map<string, { kind: DoorKind; listener: Listener; certificate: Certificate | undefined }>();
  readonly #connections: Connections;
  #closed = false;

  constructor(
    private readonly context: ListenerContext,
    private certificates: Certificates,
  ) {
    this.#connections = new Connections(context);
  }

  /** Listens at exactly these doors from now on. Returns what went wrong with those that could not be opened. */
  async listen(doors: BoundDoor[]): Promise<string[]> {
    const wanted = new Map((this.#closed ? [] : doors).map((door) => [`${nameOf(door)} ${door.fd}`, door]));
    for (const [name, { listener }] of this.#open) {
      if (wanted.has(name)) continue;
      listener.close(this.#closed);
      this.#open.delete(name);
    }
    const faults: string[] = [];
    for (const [name, door] of wanted) {
      const certificate = this.#certificateFor(door.kind);
      try {
        if (!this.#open.has(name))
          this.#open.set(name, { kind: door.kind, certificate, listener: await this.#openDoor(door, certificate) });
      } catch (error) {
        faults.push(`cannot listen on ${nameOf(door)}: ${messageOf(error)}`);
      }
    }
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

  /** For good: nothing is opened afterwards. */
  close(): void {
    this.#closed = true;
    void this.listen([]);
  }

  maintain(): void {
    this.#connections.closeIdle();
    for (const { listener } of this.#open.values()) listener.maintain?.();
  }

  #certificateFor(kind: DoorKind): Certificate | undefined {
    const key = SETTINGS_OF[kind];
    return key && this.certificates.byListener[key];
  }

  async #openDoor({ kind, endpoint, fd }: BoundDoor, certificate: Certificate | undefined): Promise<Listener> {
    const { context } = this;
    if (kind === "udp") return UdpListener.open(fd, context.config.udp_batching, context);
    if (kind === "tcp") return listenTcp(fd, this.#connections, context);
    if (kind === "https")
      return (await import("../listeners/https/listen.ts")).listenHttps(endpoint, certificate, context);
    if (certificate === undefined) throw new Error("it has no certificate");
    if (kind === "tls")
      return (await import("../listeners/tls.ts")).listenTls(fd, certificate, this.#connections, context);
    return (await import("../listeners/quic.ts")).listenQuic(endpoint, certificate, context);
  }
}
