/** `[keys.NAME]`: the TSIG keys that sign dynamic updates. */
import * as v from "valibot";
import { TSIG_ALGORITHMS } from "../wire/tsig.ts";
import { typeFromText } from "../wire/types.ts";
import { suppliable } from "./supplied.ts";
import { choice, named, parsed, table, text } from "./values.ts";

const LIST = "expected a list in [brackets]";

export const keySettings = {
  keys: named(
    table({
      algorithm: v.optional(choice(...TSIG_ALGORITHMS), "hmac-sha256"),
      // A schema error quotes the value, so the secret is judged later, where nothing quotes it.
      ...suppliable("secret", v.optional(v.fallback(text, ""))),
      names: v.optional(v.array(text, LIST)),
      types: v.optional(v.array(parsed(typeFromText, "a record type, such as 'TXT'"), LIST)),
    }),
  ),
};
