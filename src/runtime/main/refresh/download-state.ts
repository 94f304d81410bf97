/** What a server said of a list's last download, kept beside the list for the next conditional request and for `doctor`. */
import { readFileSync, rmSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import * as v from "valibot";
import type { ListDate } from "../../../admin/control.ts";
import type { Config } from "../../../config/schema.ts";
import type { ListSpec } from "../../../policy/lists/types.ts";
import { replaceFile } from "../../../system/atomic-file.ts";

/** RFC 9110 §8.8 */
export interface Validators {
  etag?: string;
  lastModified?: string;
}

const VERSION = 1;

const noteSchema = v.object({
  version: v.literal(VERSION),
  copy: v.string(),
  etag: v.optional(v.string()),
  lastModified: v.optional(v.string()),
});

const failureSchema = v.object({ version: v.literal(VERSION), cause: v.string() });

const noteOf = (file: string): string => join(dirname(file), `.${basename(file)}.http.json`);
const failureOf = (file: string): string => join(dirname(file), `.${basename(file)}.failure.json`);

/** Changes when the file is edited or its URL is. Hashed, since a URL may hold a secret. */
function identify(file: string, url: URL): string {
  const { size, mtimeMs } = statSync(file);
  return Bun.SHA256.hash(`${size} ${mtimeMs} ${url.href}`, "hex");
}

/** A note that is missing, damaged or about another copy only costs a full download. */
export function recallValidators(file: string, url: URL): Validators | undefined {
  try {
    const note = v.parse(noteSchema, JSON.parse(readFileSync(noteOf(file), "utf8")));
    return note.copy === identify(file, url) ? note : undefined;
  } catch {
    return undefined;
  }
}

export function rememberValidators(file: string, url: URL, { etag, lastModified }: Validators): void {
  replaceFile(noteOf(file), JSON.stringify({ version: VERSION, copy: identify(file, url), etag, lastModified }), file);
  rmSync(failureOf(file), { force: true });
}

/** When this copy was last found to be what the URL serves, in Unix milliseconds. Each such finding rewrites the note. */
export function lastConfirmed(file: string, url: URL): number | undefined {
  const note = recallValidators(file, url) && statSync(noteOf(file), { throwIfNoEntry: false });
  return note && Math.floor(note.mtimeMs);
}

export function rememberFailure(file: string, cause: string): void {
  try {
    replaceFile(failureOf(file), JSON.stringify({ version: VERSION, cause }));
  } catch {
    // The failure itself is reported, and may well be that this folder cannot be written.
  }
}

/** Why the last download failed, if it did. */
export function lastFailure(file: string): string | undefined {
  try {
    return v.parse(failureSchema, JSON.parse(readFileSync(failureOf(file), "utf8"))).cause;
  } catch {
    return undefined;
  }
}

/** Read with the lists, so that a newer file does not count until it is loaded. `Refresher` dates the other lists. */
export function listDates(specs: ListSpec[], { lists }: Config): ListDate[] {
  return specs.flatMap(({ name, files }): ListDate[] => {
    const { url, refresh } = lists[name] ?? {};
    if (refresh !== undefined || files.length === 0) return [];
    try {
      const confirmed = url === undefined ? undefined : lastConfirmed(files[0], new URL(url));
      const unixMs = confirmed ?? Math.min(...files.map((file) => statSync(file).mtimeMs));
      return [{ name, source: url === undefined ? "files" : "url", unixMs }];
    } catch {
      // Loading the list reports a file that cannot be read.
      return [];
    }
  });
}
