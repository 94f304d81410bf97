/** Refreshes a list of rules from its `url`. */
import { formatHint } from "../../policy/lists/formats/guess.ts";
import { unpacked } from "../../policy/lists/gzip.ts";
import { readList } from "../../policy/lists/read.ts";
import { LineParser } from "../../policy/lists/syntax.ts";
import type { ListReport, ListSpec } from "../../policy/lists/types.ts";
import { recallValidators, rememberFailure, rememberValidators } from "../../runtime/main/refresh/download-state.ts";
import { AtomicFile } from "../../system/atomic-file.ts";
import { messageOf } from "../../system/errors.ts";
import { chunksOf } from "../../system/files.ts";
import { download, type Downloader, showUrl } from "./download.ts";

/** Ten million names as hosts lines take about 300 MiB. */
const MAX_BYTES = 512 << 20;
const SNIFFED_BYTES = 1024;
const SNIFFED_LINES = 100;
/** Judged by content, since many lists are served as text/html. */
const MARKUP = /^\s*<|(^|\n)[^#!\n]*<(!doctype|html|head|body)\b/i;

/** Returns the outcome in words. Throws, with the old file in place, unless the download holds rules. */
export async function updateList(
  downloader: Downloader,
  spec: ListSpec,
  url: URL,
  schedules: string[],
): Promise<string> {
  const [file] = spec.files;
  using draft = new AtomicFile(file);
  try {
    const current = recallValidators(file, url);
    const validators = await download(downloader, {
      url,
      label: `lists.${spec.name}`,
      maxBytes: MAX_BYTES,
      validators: current,
      write: (chunk) => draft.write(chunk),
    });
    // Not every server answers a conditional request, and a file left alone causes no recompile.
    if (validators === "unchanged" || (current && digestOf(file) === digestOf(draft.path))) {
      rememberValidators(file, url, validators === "unchanged" ? { ...current } : validators);
      return "unchanged";
    }
    refuseWebPage(draft.path);
    const { loaded, skipped, skips, errors } = countRules(spec, draft.path, schedules);
    if (errors.length > 0) throw new Error(errors.join("; "));
    if (loaded === 0) throw new Error(`the download holds no rules${formatHint(skips)}`);
    draft.commit();
    rememberValidators(file, url, validators);
    return `updated, ${loaded} loaded, ${skipped} skipped`;
  } catch (error) {
    const cause = `${showUrl(url)}: ${messageOf(error)}`;
    rememberFailure(file, cause);
    throw new Error(cause, { cause: error });
  }
}

type Counts = Pick<ListReport, "loaded" | "skipped" | "errors"> & { skips: { text: string }[] };

/** Keeps no rule, so it takes the same memory for a list of any length. */
export function countRules(spec: ListSpec, file: string, schedules: string[]): Counts {
  const parser = new LineParser(spec, schedules);
  const counts = { loaded: 0, skipped: 0 };
  const skips: Counts["skips"] = [];
  const errors = readList({ ...spec, files: [file], rules: [] }, (text, _, line) => {
    try {
      counts.loaded += parser.parse(text, line).length;
    } catch {
      if (counts.skipped++ < SNIFFED_LINES) skips.push({ text });
    }
  });
  return { ...counts, skips, errors };
}

function digestOf(file: string): string {
  const hash = new Bun.SHA256();
  for (const chunk of chunksOf(file)) hash.update(chunk);
  return hash.digest("hex");
}

/** An error page can have a line that happens to read as a rule. */
function refuseWebPage(path: string): void {
  const [first] = unpacked(chunksOf(path));
  const start = new TextDecoder().decode(first?.subarray(0, SNIFFED_BYTES));
  if (MARKUP.test(start)) throw new Error("the download is a web page; use the URL of the raw list");
}
