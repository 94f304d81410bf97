/** A POSIX record lock on a whole file. The kernel names its holder, and frees it however that process ends. */
import { ptr } from "bun:ffi";
import { closeSync, constants, openSync } from "node:fs";
import { checked, isBusy, lastError, libc } from "./libc.ts";

const F_GETLK = 5;
const F_SETLK = 6;
const F_WRLCK = 1;
const F_UNLCK = 2;
/** `struct flock`, in 32-bit words. */
const FLOCK = { words: 8, type: 0, pid: 6 };
const PRIVATE_FILE = 0o600;

export class FileLock {
  readonly #fd: number;

  constructor(path: string) {
    this.#fd = openSync(path, constants.O_RDWR | constants.O_CREAT | constants.O_NOFOLLOW, PRIVATE_FILE);
  }

  /** Takes the lock, or gives the ID of the process that has it, which is 0 if that is in another PID namespace. */
  takeOrFindHolder(): number | undefined {
    const request = new Int32Array(new ArrayBuffer(FLOCK.words * Int32Array.BYTES_PER_ELEMENT));
    request[FLOCK.type] = F_WRLCK;
    if (libc.fcntl(this.#fd, F_SETLK, ptr(request)) === 0) return undefined;
    if (!isBusy()) throw lastError();
    checked(libc.fcntl(this.#fd, F_GETLK, ptr(request)));
    return request[FLOCK.type] === F_UNLCK ? this.takeOrFindHolder() : request[FLOCK.pid];
  }

  close(): void {
    closeSync(this.#fd);
  }
}
