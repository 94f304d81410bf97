/** A worker's QUIC connections, and which is closed when there are too many. */
import type { QuicEndpoint, QuicSession, SessionHandshakeInfo } from "node:quic";
import { prefixOf } from "../../clients/prefix.ts";
import { closeSession, DoqError } from "../../upstreams/quic/errors.ts";
import { ignore } from "../../upstreams/quic/load.ts";
import { type Address, parseAddress } from "../../wire/address.ts";
import { clientIdIn } from "../client-id.ts";
import { ConnectionQuota, idlest } from "../connection-quota.ts";
import type { ListenerContext } from "../listener.ts";
import { QuicConnection } from "./connection.ts";

/** One client may hold this part of the limit. */
const CLIENT_SHARE = 1 / 4;

export class QuicConnections {
  readonly #open = new ConnectionQuota<QuicConnection>();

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
    for (const connection of this.#open.all()) connection.expire(idleSince);
  }

  /** Closes this endpoint's connections, each once its replies have gone out. */
  drain(endpoint: QuicEndpoint): void {
    for (const { session } of this.#open.all()) if (session.endpoint === endpoint) void session.close();
  }

  #admit(session: QuicSession, { remote, servername }: SessionHandshakeInfo): QuicConnection | undefined {
    const client = parseAddress(remote.address);
    if (client === undefined || !this.#makeRoom(client)) return void closeSession(session, DoqError.ExcessiveLoad);
    const connection = new QuicConnection(session, client, clientIdIn(servername), this.context);
    this.#open.add(connection, prefixOf(client));
    void session.closed.catch(ignore).then(() => this.#open.delete(connection));
    return connection;
  }

  /** A client at its share loses its own idlest connection. At the limit any client does, but not to an outsider. */
  #makeRoom(client: Address): boolean {
    const { connectionLimit, pipeline } = this.context;
    const prefix = prefixOf(client);
    if (this.#open.countOf(prefix) >= connectionLimit * CLIENT_SHARE) return this.#closeIdlest(this.#open.of(prefix));
    return this.#open.size < connectionLimit || (pipeline.admits(client) && this.#closeIdlest(this.#open.all()));
  }

  #closeIdlest(connections: Iterable<QuicConnection>): boolean {
    const displaced = idlest(connections);
    if (displaced === undefined) return false;
    this.#open.delete(displaced);
    closeSession(displaced.session, DoqError.ExcessiveLoad);
    return true;
  }
}
