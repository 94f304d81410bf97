import { versionOf } from "../../config/file-version.ts";

/**
 * Notices changes by looking at what each path leads to, which catches renames and swapped links. A change counts
 * once two checks in a row agree, so that a file is not read half written.
 */
export class FileWatch {
  #lastSeen = "";

  /** `files` holds each file's version as it was when it was read. */
  constructor(public files: Map<string, string>) {}

  hasChanged(): boolean {
    const seen = [...this.files.keys()].map(versionOf).join();
    const settled = seen === this.#lastSeen;
    this.#lastSeen = seen;
    return settled && seen !== [...this.files.values()].join();
  }
}
