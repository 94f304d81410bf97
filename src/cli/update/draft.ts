/** Replaces a file in one step, so that a reader or a crash finds all of the old one or all of the new. */
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";

const PERMISSION_BITS = 0o777;

/** The file that a path leads to, so that replacing it leaves a symbolic link in place. */
const behindLinks = (path: string): string => (fs.existsSync(path) ? fs.realpathSync(path) : path);

/** The next content of a file, written beside it. Unless committed, it is removed. */
export class Draft implements Disposable {
  readonly path: string;
  readonly #target: string;
  readonly #descriptor: number;
  readonly #remove = (): void => fs.rmSync(this.path, { force: true });

  constructor(target: string) {
    this.#target = behindLinks(target);
    const old = fs.statSync(this.#target, { throwIfNoEntry: false });
    if (old && !old.isFile()) throw new Error(`${target} is not a regular file`);
    fs.mkdirSync(dirname(this.#target), { recursive: true });
    this.path = join(dirname(this.#target), `.${basename(this.#target)}.${randomUUID()}.part`);
    this.#descriptor = fs.openSync(this.path, "wx", old?.mode);
    process.on("exit", this.#remove);
  }

  write(content: Uint8Array | string): void {
    fs.writeFileSync(this.#descriptor, content);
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
  using draft = new Draft(file);
  draft.write(content);
  draft.commit(model);
}
