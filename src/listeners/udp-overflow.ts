/** Whether a socket is about to lose queries because they come faster than they are answered. */
import { libc } from "../system/libc.ts";

const SOL_SOCKET = 1;
const SO_MEMINFO = 55;

/** The words that `SO_MEMINFO` gives. */
const enum Meminfo {
  QueuedBytes = 0,
  BufferBytes = 1,
  Drops = 8,
  Words = 9,
}

/** The rest of the buffer is for what arrives while the event loop has its turn. */
const FULL_SHARE = 1 / 8;
/** A flood is taken to be over after this long without a backlog. */
const CALM_SECONDS = 10;

export interface Backlog {
  queued: number;
  capacity: number;
  /** So far. */
  drops: number;
}

/** Fills in the figures as they are now. */
type Measure = (backlog: Backlog) => void;

export function measureSocket(fd: number): Measure {
  const meminfo = new Uint32Array(Meminfo.Words);
  const size = Uint32Array.of(meminfo.byteLength);
  return (backlog) => {
    libc.getsockopt(fd, SOL_SOCKET, SO_MEMINFO, meminfo, size);
    backlog.queued = meminfo[Meminfo.QueuedBytes];
    backlog.capacity = meminfo[Meminfo.BufferBytes];
    backlog.drops = meminfo[Meminfo.Drops];
  };
}

export class Overflow {
  readonly #backlog: Backlog = { queued: 0, capacity: 0, drops: 0 };
  #floodedUntil = -Infinity;

  constructor(private readonly measure: Measure) {
    measure(this.#backlog);
  }

  /** A burst that fits in the buffer is answered whole. A backlog counts only once the kernel has dropped something. */
  threatens(now: number): boolean {
    const backlog = this.#backlog;
    const earlierDrops = backlog.drops;
    this.measure(backlog);
    const isFlooded = backlog.drops !== earlierDrops || now < this.#floodedUntil;
    if (!isFlooded || backlog.queued < backlog.capacity * FULL_SHARE) return false;
    this.#floodedUntil = now + CALM_SECONDS;
    return true;
  }
}
