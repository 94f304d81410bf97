/** `[keys.NAME]`: the TSIG keys that sign dynamic updates. */
import * as v from "valibot";
import { TSIG_ALGORITHMS } from "../wire/tsig.ts";
import { typeFromText } from "../wire/types.ts";
import { suppliable } from "./supplied.ts";
import { about, array, choice, named, parsed, table, text } from "./values.ts";

const key = table({
  algorithm: about(v.optional(choice(...TSIG_ALGORITHMS), "hmac-sha256"))`The client must use the same`,
  // A schema error quotes the value, so the secret is checked later, where nothing quotes it.
  ...suppliable("secret", v.optional(v.fallback(text, "")))`
    The secret, in base64. Under 16 bytes gets a warning, and a placeholder is an error`,
  names: about(v.optional(array(text)))`
    The full names that the key may change; all if unset. One label may be "*", which stands for one label or more`,
  types: about(v.optional(array(parsed(typeFromText, "a record type, such as 'TXT'"))))`
    The record types that it may change; all if unset. To delete a whole name, it needs every type that the name has`,
});

export const keySettings = { keys: about(named(key))`A TSIG key, with which a client signs dynamic updates` };
