/** The `[[zone]]` tables. docs/reference/zone-files.md says what each setting means. */
import * as v from "valibot";
import { choice, domain, flag, list, path, seconds, table, text } from "./values.ts";

const zone = table({
  origin: domain,
  records: v.optional(text),
  file: v.optional(path),
  ttl: v.optional(seconds),
  update_keys: list(text),
  public: flag(false),
  flatten: flag(false),
  rotate: v.optional(choice("none", "all", "one"), "none"),
});

export type ZoneSettings = v.InferOutput<typeof zone>;

export const zoneSettings = { zone: list(zone) };
