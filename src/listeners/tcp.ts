/** DNS over TCP. */
import { checked, libc } from "../system/libc.ts";
import { trackAdopted } from "../system/adopted-sockets.ts";
import { parseAddress } from "../wire/address.ts";
import { AcceptedSocket, SOCKET_EVENTS, type ClientSocket, type FirstBytesHandler } from "./accepted-socket.ts";
import type { Connections } from "./connections.ts";
import type { Listener, ListenerContext } from "./listener.ts";

export function listenTcp(fd: number, connections: Connections, context: ListenerContext): Listener {
  return acceptSockets(fd, (accepted, bytes) => accepted.serve("tcp").onData(bytes), connections, context);
}

/** `fd` is a listening socket. Bun gets a duplicate, since it closes what it holds when the thread ends. */
export function acceptSockets(
  fd: number,
  onFirstBytes: FirstBytesHandler,
  connections: Connections,
  context: ListenerContext,
): Listener {
  const open = (socket: ClientSocket): void => {
    const peer = parseAddress(socket.remoteAddress ?? "");
    socket.data = peer && new AcceptedSocket(socket, peer, onFirstBytes, connections, context);
    if (socket.data?.admit()) socket.setNoDelay(true);
    else socket.terminate();
  };
  const options = { fd: checked(libc.dup(fd)), socket: { ...SOCKET_EVENTS, open }, allowHalfOpen: true };
  // Bun's types leave out the `fd` option.
  const server = Bun.listen(options as unknown as Bun.TCPSocketListenOptions<AcceptedSocket | undefined>);
  return trackAdopted(options.fd, () => server.stop());
}
