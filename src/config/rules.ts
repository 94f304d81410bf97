import * as v from "valibot";
import { about, list, seconds, table, text } from "./values.ts";

const rule = table({
  condition: about(text)`Which queries it matches, such as "type == 'ANY' and protocol == 'udp'"`,
  action: about(v.optional(text, ""))`
    "allow" (or empty), "drop", "inspect", "nxdomain", "refuse", "silence", "rewrite ADDRESS…", "rewrite NAME" or
    "forward SERVER…"`,
  ttl: about(v.optional(seconds))`
    The answer's TTL, in seconds. If unset, 3600 for "rewrite", and 60 for "drop", "inspect" and "nxdomain"`,
});

export const ruleSettings = {
  rule: about(list(rule))`A condition and an action. Rules are tried in order, and the first match decides`,
};
