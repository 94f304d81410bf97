/** The process's open descriptors. It keeps two for itself, so it still works when no other can be had. */
import { closeSync, openSync } from "node:fs";
import { checked, CLOEXEC, libc } from "./libc.ts";

const SEEK_SET = 0;

/** Offsets in `struct linux_dirent64`. */
const enum Entry {
  Length = 16,
  Name = 19,
}

export class Descriptors {
  readonly #directory = openSync("/proc/self/fd", "r");
  readonly #spare = openSync("/proc/self/fd", "r");
  readonly #entries = Buffer.alloc(32 << 10);

  list(): number[] {
    const entries = this.#entries;
    const found: number[] = [];
    libc.lseek(this.#directory, 0, SEEK_SET);
    for (let size; (size = checked(libc.getdents64(this.#directory, entries, entries.length))) > 0;) {
      for (let at = 0; at < size; at += entries.readUInt16LE(at + Entry.Length)) {
        const name = entries.toString("latin1", at + Entry.Name, entries.indexOf(0, at + Entry.Name));
        if (!name.startsWith(".")) found.push(Number(name));
      }
    }
    return found;
  }

  /**
   * Another thread may close `fd` and reuse its number at any moment. `use` gets a duplicate, which stays the same
   * file while it is inspected and then changed.
   */
  withDuplicate(fd: number, use: (duplicate: number) => void): void {
    if (libc.dup3(fd, this.#spare, CLOEXEC) < 0) return;
    try {
      use(this.#spare);
    } finally {
      libc.dup3(this.#directory, this.#spare, CLOEXEC);
    }
  }

  close(): void {
    closeSync(this.#directory);
    closeSync(this.#spare);
  }
}
