/** DNS over TCP. */
import { checked, libc } from "../system/libc.ts";
import { parseAddress } from "../wire/address.ts";
import { Connection } from "./connection.ts";
import type { Listener, ListenerContext } from "./listener.ts";

/** A worker's open connections, on all its listeners. */
export class Connections {
  limit = 0;
  idleMs = 0;
  readonly #open = new Set<Connection>();

  /** At the limit, the connection that has been idle longest makes way (RFC 7766 §6.2.3), but not for an outsider. */
  makeRoom(admitted: boolean): boolean {
    if (this.#open.size < this.limit) return true;
    let idlest: Connection | undefined;
    for (const connection of admitted ? this.#open : []) {
      if (connection.awaitsClient && connection.activeAt < (idlest?.activeAt ?? Infinity)) idlest = connection;
    }
    if (idlest !== undefined) this.#close(idlest);
    return idlest !== undefined;
  }

  add(connection: Connection): void {
    this.#open.add(connection);
  }

  delete(connection: Connection): void {
    this.#open.delete(connection);
  }

  /** Closes those whose clients have been too slow to ask, to finish asking, or to read. */
  closeIdle(now: number): void {
    for (const connection of this.#open) {
      if (connection.awaitsClient && now - connection.activeAt > this.idleMs) this.#close(connection);
    }
  }

  #close(connection: Connection): void {
    this.#open.delete(connection);
    connection.close();
  }
}

/** `fd` is a listening socket. Bun gets a duplicate, since it closes what it holds when the thread ends. */
export function listenTcp(fd: number, connections: Connections, context: ListenerContext): Listener {
  const socket: Bun.SocketHandler<Connection | undefined> = {
    open(socket) {
      const client = parseAddress(socket.remoteAddress ?? "");
      if (client === undefined || !connections.makeRoom(context.pipeline.admits(client))) return socket.terminate();
      socket.setNoDelay(true);
      socket.data = new Connection(socket, client, context);
      connections.add(socket.data);
    },
    data: (socket, chunk) => socket.data?.onData(chunk),
    drain: (socket) => socket.data?.onDrain(),
    end: (socket) => socket.data?.onEnd(),
    error: (socket) => socket.terminate(),
    close({ data: connection }) {
      connection?.onClose();
      if (connection !== undefined) connections.delete(connection);
    },
  };
  // Bun's types leave out the `fd` option.
  const options = { fd: checked(libc.dup(fd)), socket, allowHalfOpen: true } as unknown as Bun.TCPSocketListenOptions<
    Connection | undefined
  >;
  const server = Bun.listen(options);
  return { close: () => server.stop() };
}
