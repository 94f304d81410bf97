import * as v from "valibot";
import { flag, integer, list, path, table, text } from "./values.ts";

const plugin = table({
  path,
  arguments: list(text),
  enabled: flag(true),
  /** Milliseconds for one call of a hook. */
  timeout: v.optional(integer(1, 60_000), 1000),
  monitor: list(path),
});

export const pluginSettings = {
  plugin: v.optional(v.array(plugin, "expected [[plugin]] tables, in double brackets"), []),
};
