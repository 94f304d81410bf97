import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";

/** Reads /proc and /sys, where any file may be missing, forbidden, or gone with its process. */
export class Host {
  constructor(private readonly root: string) {}

  text(path: string): string | undefined {
    return this.#attempt(path, (file) => readFileSync(file, "utf8").trim());
  }

  number(path: string): number | undefined {
    const text = this.text(path) ?? "";
    return /^\d+$/.test(text) ? Number(text) : undefined;
  }

  /** The words of each line. */
  table(path: string): string[][] | undefined {
    return this.text(path)
      ?.split("\n")
      .map((line) => line.trim().split(/\s+/));
  }

  list(path: string): string[] {
    return this.#attempt(path, (folder) => readdirSync(folder)) ?? [];
  }

  link(path: string): string | undefined {
    return this.#attempt(path, (file) => readlinkSync(file));
  }

  #attempt<T>(path: string, read: (file: string) => T): T | undefined {
    try {
      return read(join(this.root, path));
    } catch {
      return undefined;
    }
  }
}
