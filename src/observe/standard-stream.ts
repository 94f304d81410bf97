/** Standard output or error, for a thread that must not wait for whoever reads it. */
import { constants, fstatSync, openSync, writeSync } from "node:fs";
import { hasCode } from "../system/errors.ts";
import { isReady, Readiness } from "../system/poll.ts";

const MAX_BACKLOG_BYTES = 1 << 20;
/** `PIPE_BUF`: what a pipe or a socket that is ready takes whole. */
const MAX_WRITE_BYTES = 4096;
const RETRY_MS = 10;

export class StandardStream {
  /** Lines that did not fit in the backlog, or could not be written. */
  dropped = 0;
  onCaughtUp: ((dropped: number) => void) | undefined;
  readonly #fd: number;
  readonly #backlog: Buffer[] = [];
  #backlogBytes = 0;
  #retry: Timer | undefined;
  #reported = 0;

  constructor(fd: number) {
    this.#fd = reopened(fd);
  }

  write(line: string): void {
    if (this.#backlogBytes >= MAX_BACKLOG_BYTES) return void this.dropped++;
    const bytes = Buffer.from(`${line}\n`);
    this.#backlog.push(bytes);
    this.#backlogBytes += bytes.length;
    this.#flush();
  }

  async settle(withinMs: number): Promise<void> {
    const deadline = performance.now() + withinMs;
    while (this.#backlog.length > 0 && performance.now() < deadline) await Bun.sleep(RETRY_MS);
  }

  #flush(): void {
    while (this.#backlog.length > 0 && isReady(this.#fd, Readiness.Writable)) {
      const [line] = this.#backlog;
      let written: number;
      try {
        written = writeSync(this.#fd, line.subarray(0, MAX_WRITE_BYTES));
      } catch (error) {
        if (hasCode(error, "EAGAIN")) break;
        this.dropped += this.#backlog.splice(0).length;
        this.#backlogBytes = 0;
        return;
      }
      this.#backlogBytes -= written;
      if (written === line.length) this.#backlog.shift();
      else this.#backlog[0] = line.subarray(written);
    }
    if (this.#backlog.length > 0) this.#flushLater();
    else this.#reportLoss();
  }

  #flushLater(): void {
    if (this.#retry !== undefined) return;
    this.#retry = setTimeout(() => {
      this.#retry = undefined;
      this.#flush();
    }, RETRY_MS).unref();
  }

  #reportLoss(): void {
    const lost = this.dropped - this.#reported;
    this.#reported = this.dropped;
    if (lost > 0) this.onCaughtUp?.(lost);
  }
}

/**
 * Another writer can take the room that `isReady` saw. Making `fd` itself non-blocking would do so for every process
 * that shares it, so a pipe or a terminal is opened anew, unless it belongs to another user.
 */
function reopened(fd: number): number {
  const { O_WRONLY, O_NONBLOCK, O_NOCTTY } = constants;
  try {
    const status = fstatSync(fd);
    if (!status.isFIFO() && !status.isCharacterDevice()) return fd;
    return openSync(`/proc/self/fd/${fd}`, O_WRONLY | O_NONBLOCK | O_NOCTTY);
  } catch {
    return fd;
  }
}
