/**
 * Waits for a socket without reading from it, for which Bun has no call. Bun is given an `epoll` descriptor as if it
 * were a connection. That turns readable when the socket does, and since it cannot be read, Bun closes it and says so.
 */
import { busyLoop, type Readable } from "./busy-loop.ts";
import { checked, CLOEXEC, lastError, libc } from "./libc.ts";
import { addToEpoll } from "./poll.ts";

export interface Wait {
  close(): void;
}

/**
 * Reads a batch each time that `fd` has one, until the wait is closed. With `batching`, the datagrams count towards
 * starting the busy loop. While there is no descriptor to wait with, it reads on a timer.
 */
export function readWhenReadable(fd: number, socket: Readable, batching: boolean): Wait {
  let current: Wait | undefined;
  let closed = false;
  const read = (): void => {
    if (closed) return;
    const count = socket.readBatch();
    if (batching) for (let each = 0; each < count; each++) busyLoop.noteDatagram();
    wait();
  };
  const wait = (): void =>
    void whenReadable(fd, read).then(
      (next) => (closed ? next.close() : void (current = next)),
      () => setTimeout(read),
    );
  wait();
  return {
    close() {
      closed = true;
      current?.close();
    },
  };
}

/** Calls back once: when `fd` has something to read, or when the wait is closed. */
async function whenReadable(fd: number, onEnd: () => void): Promise<Wait> {
  const epoll = checked(libc.epoll_create1(CLOEXEC));
  if (!addToEpoll(epoll, fd)) {
    const error = lastError();
    libc.close(epoll);
    throw error;
  }
  const socket: Bun.SocketHandler = { data: () => {}, close: onEnd };
  // Bun's types leave out the `fd` option.
  return Bun.connect({ fd: epoll, socket } as unknown as Bun.TCPSocketConnectOptions);
}
