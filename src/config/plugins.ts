import * as v from "valibot";
import { about, flag, integer, list, path, table, text } from "./values.ts";

const plugin = table({
  path: about(path)`The JavaScript or TypeScript module`,
  arguments: about(list(text))`Strings for its "setup"`,
  enabled: about(flag(true))`If off, the file is not read`,
  timeout: about(v.optional(integer(1, 60_000), 1000))`Milliseconds for one call of a hook`,
  monitor: about(list(path))`Files that it reads. A change to one triggers a hot reload, and "setup" runs again`,
});

export const pluginSettings = {
  plugin: about(v.optional(v.array(plugin, "expected [[plugin]] tables, in double brackets"), []))`
    A module whose hooks can answer queries and change answers`,
};
