import { libc } from "./libc.ts";

export const enum Readiness {
  Readable = 1,
  Writable = 4,
}

/** Whether a call on `fd` would now return at once, if only with an error. A signal can end the wait early. */
export function isReady(fd: number, readiness: Readiness, withinMs: number = 0): boolean {
  return libc.poll(Int32Array.of(fd, readiness), 1, Math.ceil(withinMs)) > 0;
}
