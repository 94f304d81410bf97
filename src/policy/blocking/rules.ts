import type { PolicyContext } from "../context.ts";
import { ListMatcher } from "../lists/matcher.ts";
import type { CompiledLists, ActiveRules } from "../lists/types.ts";
import type { Group } from "../../clients/groups.ts";
import { type OverridesInForce, withOverrides } from "./override-rules.ts";
import type { Override } from "./overrides.ts";
import { Schedules } from "./schedules.ts";

interface RulesInForce extends ActiveRules {
  /** The cache's no-match mark for just these rules. It is odd, and the same in all workers. */
  mark: number;
}

/** The rules that are in force for each group, now. Whatever turns a list on or off is decided here. */
export class GroupRules {
  readonly #matcher: ListMatcher | undefined;
  readonly #schedules: Schedules;
  #active: ReadonlySet<string> | undefined = undefined;
  #overridden: readonly Override[] = [];
  #selections: (RulesInForce | undefined)[] = [];

  constructor(
    { config, clock }: PolicyContext,
    private readonly groups: Group[],
    lists: CompiledLists | undefined,
    private readonly generation: number,
    private readonly overrides: OverridesInForce = { current: [] },
  ) {
    this.#matcher = lists && new ListMatcher(lists);
    this.#schedules = new Schedules(config.schedules, clock);
  }

  /** `undefined` while no list or override applies to the group. */
  of(group: number): RulesInForce | undefined {
    const active = this.#schedules.active();
    if (active !== this.#active || this.overrides.current !== this.#overridden) this.#select(active);
    return this.#selections[group];
  }

  #select(active: ReadonlySet<string>): void {
    const inForce = (schedule: string | undefined): boolean => schedule === undefined || active.has(schedule);
    const overrides = (this.#overridden = this.overrides.current);
    const digest = Bun.hash.xxHash32(JSON.stringify(overrides));
    this.#selections = this.groups.map(({ name: groupName, lists }, group) => {
      const names = new Set(lists.filter(({ schedule }) => inForce(schedule)).map(({ name }) => name));
      const matcher = names.size === 0 ? undefined : this.#matcher;
      const listed = matcher?.select((list, schedule) => names.has(list) && inForce(schedule), groupName);
      const rules = withOverrides(listed, overrides, groupName);
      const mark = Bun.hash.xxHash32(JSON.stringify([this.generation, digest, group, ...active])) | 1;
      return rules && { ...rules, mark };
    });
    this.#active = active;
  }
}
