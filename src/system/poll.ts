import { libc } from "./libc.ts";

const EPOLL_CTL_ADD = 1;

/** The same for `poll` and `epoll`. */
export const enum Readiness {
  Readable = 1,
  Writable = 4,
}

/** Whether a call on `fd` would now return at once, if only with an error. A signal can end the wait early. */
export function isReady(fd: number, readiness: Readiness, withinMs: number = 0): boolean {
  return libc.poll(Int32Array.of(fd, readiness), 1, Math.ceil(withinMs)) > 0;
}

/** Returns whether it worked. Each event carries `fd` as its data. */
export function addToEpoll(epoll: number, fd: number): boolean {
  return libc.epoll_ctl(epoll, EPOLL_CTL_ADD, fd, Int32Array.of(Readiness.Readable, fd, 0)) === 0;
}
