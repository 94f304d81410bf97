/**
 * Takes a thread's UDP sockets over from Bun's event loop while queries come fast. That loop spends more on handing
 * over a datagram than we do on answering it. This one waits for the same sockets and reads them in batches, for a
 * millisecond at a time. Timers, streams and messages have their turn in between.
 */
import { ptr } from "bun:ffi";
import { drainMicrotasks } from "bun:jsc";
import { CLOCK_MONOTONIC, CLOEXEC, libc } from "./libc.ts";
import { addToEpoll } from "./poll.ts";

const TURN_MS = 1;
/** It starts when this many datagrams come within `START_MS`, and stops when half as many do, on average. */
const START_DATAGRAMS = 16;
const START_MS = 2;
const LEAST_PER_TURN = (START_DATAGRAMS / START_MS / 2) * TURN_MS;
const TURN_WEIGHT = 1 / 8;

const MAX_EVENTS = 64;
const EPOLL_CTL_DEL = 2;

/** `struct epoll_event`, in 32-bit words. */
const enum Event {
  Descriptor = 1,
  Words = 3,
}

/** A `struct itimerspec` that expires once. */
const ONE_TURN = BigInt64Array.of(0n, 0n, 0n, BigInt(TURN_MS * 1e6));

export interface Readable {
  /** Reads one batch, and returns how many datagrams it had. */
  readBatch(): number;
  /** The loop has taken the socket over, or has given it back. */
  onBusy?(isBusy: boolean): void;
}

class BusyLoop {
  readonly #sockets = new Map<number, Readable>();
  readonly #events = new Int32Array(new ArrayBuffer(MAX_EVENTS * Event.Words * Int32Array.BYTES_PER_ELEMENT));
  readonly #eventsAt = ptr(this.#events);
  readonly #tasks: (() => void)[] = [];
  /** Open only while it runs. */
  #epoll = -1;
  #timer = -1;
  #isInTurn = false;
  #hasMicrotasks = false;
  #perTurn = 0;
  #counted = 0;
  #countedSince = 0;

  watch(fd: number, socket: Readable): void {
    this.#sockets.set(fd, socket);
    if (this.#epoll >= 0) this.#takeOver(fd, socket);
  }

  unwatch(fd: number, socket: Readable): void {
    if (this.#sockets.get(fd) !== socket) return;
    this.#sockets.delete(fd);
    if (this.#epoll >= 0) libc.epoll_ctl(this.#epoll, EPOLL_CTL_DEL, fd, null);
  }

  /** For each query that Bun's socket delivers. */
  noteDatagram(): void {
    if (++this.#counted < START_DATAGRAMS) return;
    const now = performance.now();
    if (now - this.#countedSince < START_MS) setImmediate(this.#start);
    this.#counted = 0;
    this.#countedSince = now;
  }

  /** A promise has been resolved, so microtasks run after this batch rather than at the end of the turn. */
  noteResolved(): void {
    this.#hasMicrotasks = this.#isInTurn;
  }

  /** Runs a task once the datagrams that have arrived are dealt with, so that it can send for all of them. */
  beforeWaiting(task: () => void): void {
    if (this.#tasks.push(task) === 1 && !this.#isInTurn) setImmediate(this.#runTasks);
  }

  readonly #runTasks = (): void => {
    for (let task = this.#tasks.pop(); task !== undefined; task = this.#tasks.pop()) task();
  };

  /** Without descriptors to spare, Bun's loop carries on. */
  readonly #start = (): void => {
    if (this.#epoll >= 0) return;
    this.#epoll = libc.epoll_create1(CLOEXEC);
    this.#timer = libc.timerfd_create(CLOCK_MONOTONIC, CLOEXEC);
    if (!addToEpoll(this.#epoll, this.#timer)) return this.#stop();
    for (const [fd, socket] of this.#sockets) this.#takeOver(fd, socket);
    this.#perTurn = 2 * LEAST_PER_TURN;
    this.#turn();
  };

  #stop(): void {
    libc.close(this.#epoll);
    libc.close(this.#timer);
    this.#epoll = this.#timer = -1;
    for (const socket of this.#sockets.values()) socket.onBusy?.(false);
  }

  #takeOver(fd: number, socket: Readable): void {
    if (addToEpoll(this.#epoll, fd)) socket.onBusy?.(true);
  }

  readonly #turn = (): void => {
    this.#isInTurn = true;
    try {
      this.#perTurn += TURN_WEIGHT * (this.#readUntilTimer() - this.#perTurn);
    } finally {
      this.#isInTurn = false;
      if (this.#perTurn < LEAST_PER_TURN) this.#stop();
      else setImmediate(this.#turn);
      this.#runTasks();
    }
  };

  #readUntilTimer(): number {
    let datagrams = 0;
    libc.timerfd_settime(this.#timer, 0, ONE_TURN, null);
    for (let isOver = false; !isOver;) {
      this.#runTasks();
      const ready = libc.epoll_wait(this.#epoll, this.#eventsAt, MAX_EVENTS, -1);
      for (let at = 0; at < ready; at++) {
        const fd = this.#events[at * Event.Words + Event.Descriptor];
        if (fd === this.#timer) isOver = true;
        else datagrams += this.#sockets.get(fd)?.readBatch() ?? 0;
      }
      if (this.#hasMicrotasks) drainMicrotasks();
      this.#hasMicrotasks = false;
    }
    return datagrams;
  }
}

/** One for each thread. */
export const busyLoop = new BusyLoop();
