/**
 * The duplicates of listening sockets that a thread has given to Bun. Bun reads a ready socket until it is empty, and
 * goes on doing so in a thread that has been terminated, where nothing answers. So before a thread is ended, its
 * duplicates are turned into idle sockets, and the queries and connections that wait are left for the next thread.
 */
import { libc } from "./libc.ts";
import { Family, SocketType } from "./sockaddr.ts";

/** A socket past this many is served as usual, and is not detached. */
const MAX_SOCKETS = 4096;
const FREE = -1;

/** A descriptor belongs to whichever thread takes it out of its slot, so none is touched once its number is reused. */
export const adoptedFds = new Int32Array(new SharedArrayBuffer(MAX_SOCKETS * Int32Array.BYTES_PER_ELEMENT)).fill(FREE);

export interface AdoptedSocket {
  close(): void;
}

/** Notes that Bun holds `fd` until `close`, which must from now on be called only through the result. */
export function trackAdopted(fd: number, close: () => void): AdoptedSocket {
  const slot = adoptedFds.indexOf(FREE);
  if (slot < 0) return { close };
  Atomics.store(adoptedFds, slot, fd);
  let isOpen = true;
  return {
    close(): void {
      if (isOpen && Atomics.compareExchange(adoptedFds, slot, fd, FREE) === fd) close();
      isOpen = false;
    },
  };
}

/** For a thread that exits by itself, since Bun then closes its descriptors. */
export function forgetAdopted(): void {
  adoptedFds.fill(FREE);
}

/** Takes another thread's `adoptedFds`, once, just before it is terminated. Bun then closes the idle sockets. */
export function detachAdopted(theirs: Int32Array): void {
  const idle = libc.socket(Family.Unix, SocketType.Udp, 0);
  if (idle < 0) return;
  for (const slot of theirs.keys()) {
    const fd = Atomics.exchange(theirs, slot, FREE);
    if (fd !== FREE) libc.dup2(idle, fd);
  }
  libc.close(idle);
}
