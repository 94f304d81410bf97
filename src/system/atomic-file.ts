/** Replaces a file in one step, so that a reader or a crash finds all of the old one or all of the new. */
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { promisify } from "node:util";
import { libc } from "./libc.ts";

const PERMISSION_BITS = 0o777;
const LOCK_EX = 2;
const LOCK_NB = 4;

/** The file that a path leads to, so that replacing it leaves a symbolic link in place. */
const behindLinks = (path: string): string => (fs.existsSync(path) ? fs.realpathSync(path) : path);

/** Whether it got the lock, which lasts until the descriptor is closed or its process dies. */
const lock = (descriptor: number): boolean => libc.flock(descriptor, LOCK_EX | LOCK_NB) === 0;

/** Removes the drafts of `target` that a crash left. A draft in use is locked. */
function removeAbandoned(target: string): void {
  const pattern = new RegExp(String.raw`^\.${RegExp.escape(basename(target))}\.[\da-f-]{36}\.part$`);
  for (const name of fs.readdirSync(dirname(target)).filter((each) => pattern.test(each))) {
    const path = join(dirname(target), name);
    try {
      const descriptor = fs.openSync(path, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
      const isAbandoned = lock(descriptor);
      fs.closeSync(descriptor);
      if (isAbandoned) fs.rmSync(path);
    } catch {
      // It is another user's, or its writer has just finished.
    }
  }
}

/** The next content of a file, written beside it. Unless committed, it is removed. */
export class AtomicFile implements Disposable {
  readonly path: string;
  readonly #target: string;
  readonly #descriptor: number;
  readonly #remove = (): void => fs.rmSync(this.path, { force: true });

  /** `mode` is for a file that does not exist yet. */
  constructor(target: string, mode?: number) {
    this.#target = behindLinks(target);
    const old = fs.statSync(this.#target, { throwIfNoEntry: false });
    if (old && !old.isFile()) throw new Error(`${target} is not a regular file`);
    fs.mkdirSync(dirname(this.#target), { recursive: true });
    removeAbandoned(this.#target);
    this.path = join(dirname(this.#target), `.${basename(this.#target)}.${randomUUID()}.part`);
    this.#descriptor = fs.openSync(this.path, "wx", old?.mode ?? mode);
    lock(this.#descriptor);
    process.on("exit", this.#remove);
  }

  write(content: NodeJS.ArrayBufferView | string): void {
    fs.writeFileSync(this.#descriptor, content);
  }

  /** Waits for the disk without holding the thread, which leaves `commit` little to wait for. */
  flush(): Promise<void> {
    return promisify(fs.fsync)(this.#descriptor);
  }

  /** The file takes the mode of `model` and, where root is updating for another user, its owner. */
  commit(model: string = this.#target): void {
    const old = fs.statSync(model, { throwIfNoEntry: false });
    if (old) fs.fchmodSync(this.#descriptor, old.mode & PERMISSION_BITS);
    if (old && process.getuid?.() === 0) fs.fchownSync(this.#descriptor, old.uid, old.gid);
    fs.fsyncSync(this.#descriptor);
    fs.renameSync(this.path, this.#target);
    // Renames must reach the disk in the order in which they were made.
    const directory = fs.openSync(dirname(this.#target), "r");
    fs.fsyncSync(directory);
    fs.closeSync(directory);
  }

  [Symbol.dispose](): void {
    process.off("exit", this.#remove);
    fs.closeSync(this.#descriptor);
    this.#remove();
  }
}

export function replaceFile(file: string, content: Uint8Array | string, model?: string): void {
  using draft = new AtomicFile(file);
  draft.write(content);
  draft.commit(model);
}
