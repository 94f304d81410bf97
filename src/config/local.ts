/** Names that the resolver answers itself. docs/reference/local-names.md says what each setting means. */
import * as v from "valibot";
import { flag, list, path, seconds, table } from "./values.ts";

export const localSettings = {
  captive_portals: v.optional(table({ map_file: v.optional(path) }), {}),
  hosts_files: list(path),
  hosts_ttl: v.optional(seconds, 600),
  cloaking_rules: v.optional(path),
  cloak_ttl: v.optional(seconds, 600),
  cloak_ptr: flag(false),
  block_special_use: flag(true),
  block_firefox_canary: flag(true),
  block_undelegated: flag(false),
  block_unqualified: flag(false),
};
