import { statSync } from "node:fs";
import type { ListDate } from "../../../admin/control.ts";
import type { Config } from "../../../config/schema.ts";
import type { ListSpec } from "../../../policy/lists/types.ts";
import { lastConfirmed } from "./download-state.ts";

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
