/** A worker's view of the overrides: rules that are tried before a group's lists. */
import { NameMap } from "../../wire/name-map.ts";
import { nameFromText } from "../../wire/name.ts";
import type { ListAction, Effect, Match, RuleReply, ActiveRules } from "../lists/types.ts";
import type { Override } from "./overrides.ts";
import { EVERY_GROUP } from "./pauses.ts";

/** What stands in a match for the name of a list. */
export const OVERRIDE_LISTS = { allow: "resolver allow", block: "resolver block" } as const;

export class OverrideMatch implements Match {
  readonly action: ListAction;
  readonly list: string;
  readonly effect: Effect;
  readonly replies: readonly RuleReply[] = [];

  constructor(readonly override: Override) {
    const action = (this.action = override.action);
    const list = (this.list = OVERRIDE_LISTS[action]);
    const everyQuery = { types: [], exceptTypes: [], exceptDomains: [] };
    this.effect = { list, action, important: true, cancels: false, subdomains: true, ...everyQuery };
  }

  rule(): string {
    return `*.${this.override.name}`;
  }
}

/** `current` is replaced, never edited, so comparing the arrays tells whether it has changed. */
export interface OverridesInForce {
  current: readonly Override[];
}

/** The closest name decides, and for the same name the group's own override beats the one for every group. */
export function withOverrides(
  lists: ActiveRules | undefined,
  overrides: readonly Override[],
  group: string,
): ActiveRules | undefined {
  const applying = [EVERY_GROUP, group].flatMap((name) => overrides.filter((override) => override.group === name));
  if (applying.length === 0) return lists;
  const names = new NameMap<Match>(applying.map((each) => [nameFromText(each.name), new OverrideMatch(each)]));
  return {
    hasAddresses: lists?.hasAddresses ?? false,
    matchQuestion: (labels, type, client) => names.closest(labels) ?? lists?.matchQuestion(labels, type, client),
    matchName: (labels, type, client) => names.closest(labels) ?? lists?.matchName(labels, type, client),
    matchAddress: (address, client) => lists?.matchAddress(address, client),
    clientTests: () => lists?.clientTests() ?? 0,
  };
}
