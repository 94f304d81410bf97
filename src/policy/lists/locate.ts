/** The compiled lists keep no files or lines, so a rule's place is found by reading its list again. */
import { excerptOf } from "./compiler.ts";
import { readList } from "./read.ts";
import { LineParser } from "./syntax.ts";
import type { ListSpec, Match, ListLine, ListRule } from "./types.ts";

export function locateRule(specs: ListSpec[], schedules: string[], match: Match): ListLine | undefined {
  const spec = specs.find(({ name }) => name === match.list);
  if (spec === undefined) return undefined;
  const parser = new LineParser(spec, schedules);
  const wanted = match.rule();
  const isWanted = ({ target, effect }: ListRule): boolean =>
    (effect.subdomains ? "*." : "") + target.text === wanted && Bun.deepEquals(effect, match.effect);
  let place: ListLine | undefined;
  readList(spec, (text, file, line) => {
    try {
      if (place === undefined && parser.parse(text, line).some(isWanted)) place = { file, line, text: excerptOf(text) };
    } catch {
      // A skipped line is not the rule that matched.
    }
  });
  return place;
}
