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

export class Overflow {
  readonly #meminfo = new Uint32Array(Meminfo.Words);
  readonly #size = Uint32Array.of(this.#meminfo.byteLength);
  #drops: number;
  #floodedUntil = -Infinity;

  constructor(private readonly fd: number) {
    this.#drops = this.#read()[Meminfo.Drops];
  }

  /** A burst that fits in the buffer is answered whole. A backlog counts only once the kernel has dropped something. */
  threatens(now: number): boolean {
    const meminfo = this.#read();
    const isFlooded = meminfo[Meminfo.Drops] !== this.#drops || now < this.#floodedUntil;
    this.#drops = meminfo[Meminfo.Drops];
    if (!isFlooded || meminfo[Meminfo.QueuedBytes] < meminfo[Meminfo.BufferBytes] * FULL_SHARE) return false;
    this.#floodedUntil = now + CALM_SECONDS;
    return true;
  }

  #read(): Uint32Array {
    libc.getsockopt(this.fd, SOL_SOCKET, SO_MEMINFO, this.#meminfo, this.#size);
    return this.#meminfo;
  }
}
