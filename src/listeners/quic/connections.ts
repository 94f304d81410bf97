/** A worker's QUIC connections, and who may have one. */
import type { QuicEndpoint, QuicSession, SessionHandshakeInfo } from "node:quic";
import { closeSession, DoqError } from "../../upstreams/quic/errors.ts";
import { ignore } from "../../upstreams/quic/load.ts";
import { type Address, parseAddress } from "../../wire/address.ts";
import { clientIdIn } from "../client-id.ts";
import { holderOf } from "../holder.ts";
import type { ListenerContext } from "../listener.ts";
import { QuicConnection } from "./connection.ts";

/** One client may hold this part of the limit. */
const CLIENT_SHARE = 1 / 4;

export class QuicConnections {
  readonly #open = new Set<QuicConnection>();
  readonly #byClient = new Map<string, Set<QuicConnection>>();

  constructor(private readonly context: ListenerContext) {}

  /**
   * No stream is read before the handshake has ended, which proves an address only if the client has stayed at it
   * (RFC 9000 §8.1, §9). Bun lets it move, so a connection is held to the host that sent its first packet.
   */
  accept(session: QuicSession): void {
    session.onerror = ignore;
    const host = session.path?.remote.address;
    session.onpathvalidation = (_result, _local, { address }) => {
      if (address !== host) closeSession(session, DoqError.None);
    };
    const admitted = session.opened.then((handshake) =>
      handshake.remote.address === host
        ? this.#admit(session, handshake)
        : void closeSession(session, DoqError.Protocol),
    );
    admitted.catch(() => closeSession(session, DoqError.Internal));
    session.onstream = (stream) => void admitted.then((connection) => connection?.serve(stream), ignore);
  }

  closeIdle(): void {
    const idleSince = this.context.clock.now() - this.context.config.tcp_idle_timeout * 1000;
    for (const connection of this.#open) connection.expire(idleSince);
  }

  /** Closes this endpoint's connections, each once its replies have gone out. */
  drain(endpoint: QuicEndpoint): void {
    for (const { session } of this.#open) if (session.endpoint === endpoint) void session.close();
  }

  #admit(session: QuicSession, { remote, servername }: SessionHandshakeInfo): QuicConnection | undefined {
    const client = parseAddress(remote.address);
    if (client === undefined || !this.#makeRoom(client)) return void closeSession(session, DoqError.ExcessiveLoad);
    const connection = new QuicConnection(session, client, clientIdIn(servername), this.context);
    this.#open.add(connection);
    this.#byClient.getOrInsertComputed(holderOf(client), () => new Set()).add(connection);
    void session.closed.catch(ignore).then(() => this.#forget(connection));
    return connection;
  }

  /** Past its share, a client's own idlest connection makes way. At the limit anyone's does, but not for an outsider. */
  #makeRoom(client: Address): boolean {
    const { connectionLimit, pipeline } = this.context;
    const own = this.#byClient.get(holderOf(client));
    if (own !== undefined && own.size >= connectionLimit * CLIENT_SHARE) return this.#closeIdlest(own);
    return this.#open.size < connectionLimit || (pipeline.admits(client) && this.#closeIdlest(this.#open));
  }

  #closeIdlest(connections: Set<QuicConnection>): boolean {
    let idlest: QuicConnection | undefined;
    for (const connection of connections) {
      if (connection.awaitsClient && connection.activeAt < (idlest?.activeAt ?? Infinity)) idlest = connection;
    }
    if (idlest === undefined) return false;
    this.#forget(idlest);
    closeSession(idlest.session, DoqError.ExcessiveLoad);
    return true;
  }

  #forget(connection: QuicConnection): void {
    const holder = holderOf(connection.client);
    const own = this.#byClient.get(holder);
    own?.delete(connection);
    if (own?.size === 0) this.#byClient.delete(holder);
    this.#open.delete(connection);
  }
}
