import { compileLists } from "../../src/policy/lists/compiler.ts";
import { ListMatcher } from "../../src/policy/lists/matcher.ts";
import { Labels } from "../../src/wire/labels.ts";
import { nameFromText } from "../../src/wire/name.ts";

export const SCHEDULES = ["night"];
export const labelsOf = (name) => new Labels().read(nameFromText(name));
export const list = (rules, more = {}) => ({ name: "ads", action: "block", files: [], rules, exact: false, ...more });

export function load(specs, applies = () => true) {
  const compiled = compileLists(specs, SCHEDULES);
  const selection = new ListMatcher(compiled).select(applies);
  const match = (name, type = 1) => selection.matchName(labelsOf(name), type);
  const blocked = (names) => names.filter((name) => match(name)?.action === "block");
  return { compiled, report: compiled.reports[0], selection, match, blocked };
}
