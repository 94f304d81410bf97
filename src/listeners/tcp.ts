/** DNS over TCP. */
import { checked, libc } from "../system/libc.ts";
import { trackAdopted } from "../system/adopted-sockets.ts";
import { parseAddress } from "../wire/address.ts";
import { Caller, CALLER_EVENTS, type CallerSocket, type Greeter } from "./caller.ts";
import type { Connections } from "./connections.ts";
import type { Listener, ListenerContext } from "./listener.ts";

export function listenTcp(fd: number, connections: Connections, context: ListenerContext): Listener {
  return acceptCallers(fd, (caller, bytes) => caller.serve("tcp").onData(bytes), connections, context);
}

/** `fd` is a listening socket. Bun gets a duplicate, since it closes what it holds when the thread ends. */
export function acceptCallers(
  fd: number,
  greet: Greeter,
  connections: Connections,
  context: ListenerContext,
): Listener {
  const open = (socket: CallerSocket): void => {
    const peer = parseAddress(socket.remoteAddress ?? "");
    socket.data = peer && new Caller(socket, peer, greet, connections, context);
    if (socket.data?.enter()) socket.setNoDelay(true);
    else socket.terminate();
  };
  const options = { fd: checked(libc.dup(fd)), socket: { ...CALLER_EVENTS, open }, allowHalfOpen: true };
  // Bun's types leave out the `fd` option.
  const server = Bun.listen(options as unknown as Bun.TCPSocketListenOptions<Caller | undefined>);
  return trackAdopted(options.fd, () => server.stop());
}
