import type { PolicyContext } from "../context.ts";
import { ListMatcher } from "../lists/matcher.ts";
import type { CompiledLists, Selection } from "../lists/types.ts";
import type { Group } from "./load.ts";
import { Schedules } from "./schedules.ts";

/** The rules that are in force for each group, now. Whatever turns a list on or off is decided here. */
export class GroupRules {
  readonly #matcher: ListMatcher | undefined;
  readonly #schedules: Schedules;
  #active: ReadonlySet<string> | undefined = undefined;
  #selections: (Selection | undefined)[] = [];

  constructor(
    { config, clock }: PolicyContext,
    private readonly groups: Group[],
    lists: CompiledLists | undefined,
  ) {
    this.#matcher = lists && new ListMatcher(lists);
    this.#schedules = new Schedules(config.schedules, clock);
  }

  /** `undefined` while no list applies to the group. */
  of(group: number): Selection | undefined {
    const active = this.#schedules.active();
    if (active !== this.#active) this.#select(active);
    return this.#selections[group];
  }

  #select(active: ReadonlySet<string>): void {
    const inForce = (schedule: string | undefined): boolean => schedule === undefined || active.has(schedule);
    this.#selections = this.groups.map(({ lists }) => {
      const names = new Set(lists.filter(({ schedule }) => inForce(schedule)).map(({ name }) => name));
      if (names.size === 0) return undefined;
      return this.#matcher?.select((list, schedule) => names.has(list) && inForce(schedule));
    });
    this.#active = active;
  }
}
