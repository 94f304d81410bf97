/** One file, pipe or device. Each has a backlog of its own, so that one that stalls holds up no other. */
import * as fs from "node:fs";
import { lstat, mkdir, rename, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { promisify } from "node:util";
import type { Clock } from "../../system/clock.ts";
import { hasCode, messageOf } from "../../system/errors.ts";
import { SerialQueue } from "../../system/serial-queue.ts";
import { LOG_FILE_MODE, STANDARD_STREAMS } from "../console.ts";
import { backupPath, tidyBackups } from "./backups.ts";
import type { DroppedLines } from "./memory.ts";
import type { LogRotation } from "./settings.ts";

const MAX_BACKLOG_BYTES = 4 << 20;
const FULL_PIPE_RETRY_MS = 5;
const NEWLINE = 0x0a;
const [open, write, close] = [promisify(fs.open), promisify(fs.write), promisify(fs.close)];

export interface FileParts {
  clock: Clock;
  dropped: DroppedLines;
  warn: (message: string) => void;
}

export class LogFile {
  /** A pipe, a device or a standard stream. */
  isStream = true;
  #rotates = false;
  #fd: number | undefined;
  #size = 0;
  #rotatedAt = 0;
  #backlog: string[] = [];
  #backlogBytes = 0;
  /** Whether the last write ended within a line. */
  #endsMidLine = false;
  #closed = false;
  #writing: Promise<void> | undefined;
  readonly #tidying = new SerialQueue();

  constructor(
    private readonly path: string,
    private readonly rotation: LogRotation,
    private readonly parts: FileParts,
  ) {}

  async open(): Promise<number> {
    const standard = STANDARD_STREAMS.get(this.path);
    if (standard !== undefined) return (this.#fd = standard);
    const { O_RDWR, O_WRONLY, O_CREAT, O_APPEND, O_NONBLOCK } = fs.constants;
    const before = await stat(this.path).catch(() => undefined);
    if (before === undefined) await mkdir(dirname(this.path), { recursive: true });
    // A pipe that is open for reading too lets its real reader come and go.
    const flags = (before?.isFIFO() ? O_RDWR : O_WRONLY) | O_CREAT | O_APPEND | O_NONBLOCK;
    this.#fd = await open(this.path, flags, LOG_FILE_MODE);
    this.#size = before?.size ?? 0;
    this.isStream = before !== undefined && !before.isFile();
    this.#rotates = (await lstat(this.path)).isFile();
    return this.#fd;
  }

  add(line: string): void {
    if (this.#backlogBytes >= MAX_BACKLOG_BYTES) return this.parts.dropped.add(1);
    this.#backlog.push(line);
    this.#backlogBytes += line.length;
  }

  /** Resolves once the backlog is written or lost. It never rejects. */
  flush(): Promise<void> | undefined {
    if (this.#backlog.length > 0) this.#writing ??= this.#writeBacklog().finally(() => (this.#writing = undefined));
    return this.#writing;
  }

  /** Compresses and deletes backups, in the background. */
  tidy(): void {
    if (!this.#rotates) return;
    this.#tidying
      .run(() => tidyBackups(this.path, this.rotation, this.parts.clock.wall()))
      .catch((error: unknown) => this.parts.warn(`cannot tidy the backups of ${this.path}: ${messageOf(error)}`));
  }

  async settle(): Promise<void> {
    await this.flush();
    await this.#tidying.settled;
  }

  /** Gives up on whatever is not yet written. */
  async close(): Promise<void> {
    this.#closed = true;
    this.parts.dropped.add(this.#backlog.splice(0).length);
    await this.#writing;
    await this.#release().catch(() => {});
  }

  async #release(): Promise<void> {
    const fd = this.#fd;
    this.#fd = undefined;
    if (fd !== undefined && !STANDARD_STREAMS.has(this.path)) await close(fd);
  }

  async #writeBacklog(): Promise<void> {
    while (this.#backlog.length > 0) {
      let rest = Buffer.from(this.#backlog.splice(0).join(""));
      this.#backlogBytes = 0;
      try {
        // A line that a full disk cut short must not spoil the next one.
        if (this.#endsMidLine) await this.#writeSome(Buffer.of(NEWLINE));
        while (rest.length > 0 && !this.#closed) rest = rest.subarray(await this.#writeSome(rest));
      } catch (error) {
        this.parts.warn(`cannot write to ${this.path}: ${messageOf(error)}`);
      }
      this.parts.dropped.add(rest.reduce((lines, byte) => lines + Number(byte === NEWLINE), 0));
    }
  }

  /** Returns how many bytes it wrote, which may be none. */
  async #writeSome(lines: Buffer): Promise<number> {
    const fd = this.#fd ?? (await this.open());
    const room = this.#rotates ? this.rotation.maxBytes - this.#size : lines.length;
    const length = lines.subarray(0, Math.max(0, room)).lastIndexOf(NEWLINE) + 1;
    if (length === 0) return this.#rotate().then(() => 0);
    try {
      const { bytesWritten } = await write(fd, lines, 0, length);
      this.#size += bytesWritten;
      this.#endsMidLine = lines[bytesWritten - 1] !== NEWLINE;
      return bytesWritten;
    } catch (error) {
      if (!hasCode(error, "EAGAIN")) throw error;
      await Bun.sleep(FULL_PIPE_RETRY_MS);
      return 0;
    }
  }

  async #rotate(): Promise<void> {
    this.#rotatedAt = Math.max(this.#rotatedAt + 1, Math.floor(this.parts.clock.wall()));
    await rename(this.path, backupPath(this.path, this.#rotatedAt)).catch((error: unknown) => {
      if (!hasCode(error, "ENOENT")) throw error;
    });
    await this.#release();
    this.tidy();
  }
}
