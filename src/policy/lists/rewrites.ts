import type { Effect } from "./types.ts";

/** Of the `$dnsrewrite` rules that apply to a name, those that no exception among them switches off. */
export function survivingRewrites(applied: Effect[]): Effect[] {
  const exceptions = applied.filter(({ action }) => action === "allow");
  return applied.filter((rule) => rule.action === "block" && !exceptions.some((each) => switchesOff(each, rule)));
}

function switchesOff(exception: Effect, rewrite: Effect): boolean {
  if (rewrite.important && !exception.important) return false;
  return exception.reply === undefined || Bun.deepEquals(exception.reply, rewrite.reply);
}
