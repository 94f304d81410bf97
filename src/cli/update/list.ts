/** Refreshes a list of rules from its `url`. */
import type { ListSpec } from "../../policy/lists/types.ts";
import { compileOffThread } from "../../runtime/compile.ts";
import { messageOf } from "../../system/errors.ts";
import { type Client, download, showUrl } from "./download.ts";
import { Draft } from "../../system/draft.ts";
import { recallValidators, rememberValidators } from "./validators.ts";

/** Ten million names as hosts lines take about 300 MiB. */
const MAX_BYTES = 512 << 20;
const SNIFFED_BYTES = 1024;
/** Judged by content, since many lists are served as text/html. */
const MARKUP = /^\s*<|(^|\n)[^#!\n]*<(!doctype|html|head|body)\b/i;

/** Says what became of the list. Throws, with the old file in place, unless the download holds rules. */
export async function updateList(client: Client, spec: ListSpec, url: URL, schedules: string[]): Promise<string> {
  const [file] = spec.files;
  using draft = new Draft(file);
  try {
    const validators = await download(client, {
      url,
      label: `lists.${spec.name}`,
      maxBytes: MAX_BYTES,
      validators: recallValidators(file, url),
      write: (chunk) => draft.write(chunk),
    });
    if (validators === "unchanged") return "unchanged";
    await refuseOtherContent(draft.path);
    const { reports } = await compileOffThread([{ ...spec, files: [draft.path], rules: [] }], schedules);
    const [{ loaded, skipped, errors }] = reports;
    if (errors.length > 0) throw new Error(errors.join("; "));
    if (loaded === 0) throw new Error("the download holds no rules");
    draft.commit();
    rememberValidators(file, url, validators);
    return `updated, ${loaded} loaded, ${skipped} skipped`;
  } catch (error) {
    throw new Error(`${showUrl(url)}: ${messageOf(error)}`, { cause: error });
  }
}

/** An error page or an archive can have a line that happens to read as a rule. */
async function refuseOtherContent(path: string): Promise<void> {
  const start = new TextDecoder().decode(await Bun.file(path).slice(0, SNIFFED_BYTES).bytes());
  if (start.includes("\0")) throw new Error("the download is not UTF-8 text; use the URL of the unpacked list");
  if (MARKUP.test(start)) throw new Error("the download is a web page; use the URL of the raw list");
}
