import * as v from "valibot";
import { domain, flag, list, path, table, text } from "./values.ts";

export const dnssecSettings = {
  dnssec: v.optional(
    table({
      validate: flag(false),
      trust_anchor_file: v.optional(path),
      trust_anchors: list(text),
      insecure: list(domain),
      allow_sha1: flag(false),
      aggressive_nsec: flag(true),
    }),
    {},
  ),
};
