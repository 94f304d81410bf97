/** An accepted socket before and after it becomes a `StreamConnection`. A PROXY header and a TLS handshake may come first. */
import type { Protocol } from "../query/query.ts";
import type { Address } from "../wire/address.ts";
import { StreamConnection } from "./connection.ts";
import type { OpenConnection } from "./connection-quota.ts";
import type { Connections } from "./connections.ts";
import type { ListenerContext } from "./listener.ts";
import { ProxyHeader, readProxyHeader } from "./proxy-protocol.ts";

export type ClientSocket = Bun.Socket<AcceptedSocket | undefined>;
/** What a listener does with the first bytes that are the client's own. */
export type FirstBytesHandler = (accepted: AcceptedSocket, bytes: Uint8Array) => void;

export class AcceptedSocket implements OpenConnection {
  connection: StreamConnection | undefined;
  readonly #acceptedAt: number;
  /** The bytes received so far, while they may still be a PROXY header. */
  #header: Uint8Array | undefined;

  constructor(
    public socket: ClientSocket,
    private readonly client: Address,
    private readonly onFirstBytes: FirstBytesHandler,
    private readonly connections: Connections,
    private readonly context: ListenerContext,
  ) {
    this.#acceptedAt = context.clock.now();
  }

  get awaitsClient(): boolean {
    return this.connection?.awaitsClient ?? true;
  }

  get activeAt(): number {
    return this.connection?.activeAt ?? this.#acceptedAt;
  }

  /** Returns false if there is no room for it. */
  admit(): boolean {
    if (!this.context.proxies.has(this.client)) return this.connections.add(this, this.client);
    this.#header = new Uint8Array(0);
    return this.connections.addUnnamed(this, this.client);
  }

  /** From here on, its bytes are queries. */
  serve(protocol: Protocol, clientId?: string): StreamConnection {
    return (this.connection = new StreamConnection(this.socket, protocol, this.client, clientId, this.context));
  }

  onData(chunk: Uint8Array): void {
    if (this.connection !== undefined) this.connection.onData(chunk);
    else if (this.#header === undefined) this.onFirstBytes(this, chunk);
    else this.#readHeader(Buffer.concat([this.#header, chunk]));
  }

  onEnd(): void {
    if (this.connection === undefined) this.socket.close();
    else this.connection.onEnd();
  }

  onClose(): void {
    this.connection?.onClose();
    this.connections.delete(this);
  }

  close(): void {
    if (this.connection === undefined) this.socket.terminate();
    else this.connection.close();
  }

  #readHeader(bytes: Uint8Array): void {
    const length = readProxyHeader(bytes, bytes.length, this.client);
    this.#header = length === ProxyHeader.Incomplete ? bytes : undefined;
    if (this.#header !== undefined) return;
    if (length === ProxyHeader.Malformed || !this.connections.add(this, this.client)) this.close();
    else if (length < bytes.length) this.onFirstBytes(this, bytes.subarray(length));
  }
}

/** Passes a socket's events to its `AcceptedSocket`. */
export const SOCKET_EVENTS: Bun.SocketHandler<AcceptedSocket | undefined> = {
  data: (socket, chunk) => socket.data?.onData(chunk),
  drain: (socket) => socket.data?.connection?.onDrain(),
  end: (socket) => socket.data?.onEnd(),
  error: (socket) => socket.terminate(),
  close: (socket) => socket.data?.onClose(),
};
