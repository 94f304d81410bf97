/** What `resolver allow` and `resolver block` have decided, as the main thread keeps it. */
import * as v from "valibot";
import type { Clock } from "../../system/clock.ts";
import { nameFromText, nameToText } from "../../wire/name.ts";
import type { ListAction } from "../lists/types.ts";

export const MAX_OVERRIDES = 2000;
/** Ended ones are remembered too, so that an instance which was away cannot bring back what they replaced. */
const MAX_REMEMBERED = 2 * MAX_OVERRIDES;

export interface Override {
  /** It covers its subdomains. */
  name: string;
  /** A group's name, or `EVERY_GROUP`. */
  group: string;
  action: ListAction;
  /** Unix milliseconds, or null for one that lasts until it is undone. */
  until: number | null;
}

/** The latest decision on one name for one group. */
export interface OverrideRecord extends Omit<Override, "action"> {
  action: ListAction | "undone";
  /** When it was made, in Unix milliseconds. */
  at: number;
}

const time = v.pipe(v.number(), v.safeInteger());

export const OVERRIDE_RECORDS: v.GenericSchema<OverrideRecord[]> = v.array(
  v.object({
    name: v.pipe(v.string(), v.check(isCanonical)),
    group: v.string(),
    action: v.picklist(["allow", "block", "undone"]),
    until: v.nullable(time),
    at: time,
  }),
);

export class Overrides {
  /** Told of each change that is made here, as opposed to one that is merged in. */
  onChange: () => void = () => {};
  #records: OverrideRecord[] = [];
  #published = 0;

  /** `publish` resolves once every worker has the overrides that are in force. */
  constructor(
    private readonly clock: Clock,
    private readonly publish: (overrides: Override[]) => Promise<void>,
  ) {}

  get records(): OverrideRecord[] {
    return this.#records;
  }

  get current(): Override[] {
    const now = this.clock.wall();
    return this.#records.flatMap(({ name, group, action, until }) =>
      action !== "undone" && (until ?? Infinity) > now ? { name, group, action, until } : [],
    );
  }

  set(name: string, group: string, action: ListAction, seconds: number | undefined): Promise<void> {
    const until = seconds === undefined ? null : Math.floor(this.clock.wall()) + seconds * 1000;
    return this.#change({ name, group, action, until });
  }

  undo(name: string, group: string): Promise<void> {
    return this.#change({ name, group, action: "undone", until: Math.floor(this.clock.wall()) });
  }

  /** Takes in what another instance, or an earlier run, knows. */
  async merge(records: OverrideRecord[]): Promise<void> {
    const merged = mergeRecords(this.#records, records);
    if (Bun.deepEquals(merged, this.#records)) return;
    this.#records = merged;
    await this.#publish();
  }

  /** Call it once a second. */
  expire(): void {
    if (this.current.length !== this.#published) void this.#publish();
  }

  /** A change is later than the one that it replaces, even if this host's clock is behind. */
  #change(change: Omit<OverrideRecord, "at">): Promise<void> {
    const replaced = this.#records.find((record) => keyOf(record) === keyOf(change));
    const at = Math.max(Math.floor(this.clock.wall()), (replaced?.at ?? 0) + 1);
    const published = this.merge([{ ...change, at }]);
    this.onChange();
    return published;
  }

  #publish(): Promise<void> {
    const { current } = this;
    this.#published = current.length;
    return this.publish(current);
  }
}

/** The latest record for each name and group. It reads no clock, so every instance comes to the same result. */
export function mergeRecords(ours: OverrideRecord[], theirs: OverrideRecord[]): OverrideRecord[] {
  const oldestFirst = [...ours, ...theirs].sort((a, b) => a.at - b.at || compare(JSON.stringify(a), JSON.stringify(b)));
  const latest = [...new Map(oldestFirst.map((record) => [keyOf(record), record])).values()];
  const byKey = (a: OverrideRecord, b: OverrideRecord): number => compare(keyOf(a), keyOf(b));
  const lastToEndFirst = latest.sort((a, b) => compare(b.until ?? Infinity, a.until ?? Infinity) || byKey(a, b));
  return lastToEndFirst.slice(0, MAX_REMEMBERED).sort(byKey);
}

function keyOf({ name, group }: Pick<Override, "name" | "group">): string {
  return `${name} ${group}`;
}

function compare<Value extends string | number>(a: Value, b: Value): number {
  return Number(a > b) - Number(a < b);
}

function isCanonical(name: string): boolean {
  try {
    return nameToText(nameFromText(name)) === name;
  } catch {
    return false;
  }
}
