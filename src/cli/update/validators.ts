/** What a server said of a list's last download, kept beside the list for the next conditional request. */
import { readFileSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import * as v from "valibot";
import type { Validators } from "./download.ts";
import { replaceFile } from "../../system/draft.ts";

const VERSION = 1;

const noteSchema = v.object({
  version: v.literal(VERSION),
  copy: v.string(),
  etag: v.optional(v.string()),
  lastModified: v.optional(v.string()),
});

const noteOf = (file: string): string => join(dirname(file), `.${basename(file)}.http.json`);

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

export function rememberValidators(file: string, url: URL, validators: Validators): void {
  replaceFile(noteOf(file), JSON.stringify({ version: VERSION, copy: identify(file, url), ...validators }), file);
}
