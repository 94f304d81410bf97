import * as v from "valibot";
import { list, seconds, table, text } from "./values.ts";

export const ruleSettings = {
  rule: list(table({ condition: text, action: v.optional(text, ""), ttl: v.optional(seconds) })),
};
