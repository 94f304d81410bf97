/** The few Linux calls that Bun has no API for. Constants and layouts are those of x86-64. */
import { dlopen, read } from "bun:ffi";
import { getSystemErrorName } from "node:util";

const library = dlopen("libc.so.6", {
  __errno_location: { args: [], returns: "ptr" },
  bind: { args: ["i32", "ptr", "u32"], returns: "i32" },
  capset: { args: ["ptr", "ptr"], returns: "i32" },
  clock_gettime: { args: ["i32", "ptr"], returns: "i32" },
  close: { args: ["i32"], returns: "i32" },
  connect: { args: ["i32", "ptr", "u32"], returns: "i32" },
  dup: { args: ["i32"], returns: "i32" },
  dup2: { args: ["i32", "i32"], returns: "i32" },
  dup3: { args: ["i32", "i32", "i32"], returns: "i32" },
  epoll_create1: { args: ["i32"], returns: "i32" },
  epoll_ctl: { args: ["i32", "i32", "i32", "ptr"], returns: "i32" },
  epoll_wait: { args: ["i32", "ptr", "i32", "i32"], returns: "i32" },
  fcntl: { args: ["i32", "i32", "usize"], returns: "i32" },
  flock: { args: ["i32", "i32"], returns: "i32" },
  getdents64: { args: ["i32", "ptr", "usize"], returns: "i32" },
  getpeername: { args: ["i32", "ptr", "ptr"], returns: "i32" },
  getpwnam: { args: ["ptr"], returns: "ptr" },
  getrlimit: { args: ["i32", "ptr"], returns: "i32" },
  getsockname: { args: ["i32", "ptr", "ptr"], returns: "i32" },
  getsockopt: { args: ["i32", "i32", "i32", "ptr", "ptr"], returns: "i32" },
  if_nametoindex: { args: ["ptr"], returns: "u32" },
  ioctl: { args: ["i32", "usize", "ptr"], returns: "i32" },
  listen: { args: ["i32", "i32"], returns: "i32" },
  localtime_r: { args: ["ptr", "ptr"], returns: "ptr" },
  lseek: { args: ["i32", "i64", "i32"], returns: "i64" },
  memfd_create: { args: ["ptr", "u32"], returns: "i32" },
  mmap: { args: ["usize", "usize", "i32", "i32", "i32", "i64"], returns: "i64" },
  poll: { args: ["ptr", "usize", "i32"], returns: "i32" },
  prctl: { args: ["i32", "usize"], returns: "i32" },
  recvfrom: { args: ["i32", "ptr", "usize", "i32", "ptr", "ptr"], returns: "i32" },
  recvmmsg: { args: ["i32", "ptr", "u32", "i32", "ptr"], returns: "i32" },
  sendmmsg: { args: ["i32", "ptr", "u32", "i32"], returns: "i32" },
  sendmsg: { args: ["i32", "ptr", "i32"], returns: "i32" },
  sendto: { args: ["i32", "ptr", "usize", "i32", "ptr", "u32"], returns: "i32" },
  setsockopt: { args: ["i32", "i32", "i32", "ptr", "u32"], returns: "i32" },
  shutdown: { args: ["i32", "i32"], returns: "i32" },
  socket: { args: ["i32", "i32", "i32"], returns: "i32" },
  syscall: { args: ["usize", "i32", "ptr", "u32"], returns: "i32" },
  timerfd_create: { args: ["i32", "i32"], returns: "i32" },
  timerfd_settime: { args: ["i32", "i32", "ptr", "ptr"], returns: "i32" },
  tzset: { args: [], returns: "void" },
});

export const libc = library.symbols;

export const CLOEXEC = 0o2000000;
export const CLOCK_MONOTONIC = 1;

/** For a thread that is about to end. Bun would leak a few blocks for each symbol, and they keep whole pages in use. */
export function closeLibc(): void {
  library.close();
}

const errnoAt = libc.__errno_location();

export class SystemError extends Error {
  constructor(readonly code: string) {
    super(code);
  }
}

const EAGAIN = 11;
const ENOBUFS = 105;

const errno = (): number => (errnoAt === null ? 0 : read.i32(errnoAt));

/** Why the last call failed. */
export function lastError(): SystemError {
  return new SystemError(getSystemErrorName(-errno()));
}

/** Whether the last call failed only for want of data or room. */
export function isBusy(): boolean {
  return errno() === EAGAIN || errno() === ENOBUFS;
}

/** Passes a call's result through, or throws the error that it stands for. */
export function checked(result: number): number {
  if (result >= 0) return result;
  throw lastError();
}

const RLIMIT_NOFILE = 7;

export function descriptorLimit(): number {
  const limits = new BigUint64Array(2);
  checked(libc.getrlimit(RLIMIT_NOFILE, limits));
  return Number(limits[0]);
}
