/** Pausing the lists, for everyone or for one client group. */
import * as v from "valibot";
import type { Clock } from "../../system/clock.ts";
import type { Group } from "../../clients/groups.ts";

export const EVERY_GROUP = "*";
export const MAX_PAUSE_SECONDS = 365 * 86_400;

export interface Pause {
  /** A group's name, or `EVERY_GROUP`. */
  group: string;
  /** Unix milliseconds, or null for a pause that lasts until it is lifted. */
  until: number | null;
}

/** The pauses of all groups are one value, of which the latest wins. */
export interface PauseRecord {
  /** When it last changed, in Unix milliseconds. */
  at: number;
  pauses: Pause[];
}

export const PAUSE_RECORD: v.GenericSchema<PauseRecord> = v.object({
  at: v.pipe(v.number(), v.safeInteger()),
  pauses: v.array(v.object({ group: v.string(), until: v.nullable(v.number()) })),
});

/** The main thread's record of the pauses. */
export class Pauses {
  /** Told of each change that is made here, as opposed to one that is adopted. */
  onChange: () => void = () => {};
  #record: PauseRecord = { at: 0, pauses: [] };
  #published = 0;

  /** `publish` resolves once every worker knows which groups are paused. */
  constructor(
    private readonly clock: Clock,
    private readonly publish: (groups: string[]) => Promise<void>,
  ) {}

  get record(): PauseRecord {
    return this.#record;
  }

  get current(): Pause[] {
    return this.#record.pauses.filter(({ until }) => until === null || until > this.clock.wall());
  }

  get groups(): string[] {
    return this.current.map(({ group }) => group);
  }

  pause(group: string, seconds: number | undefined): Promise<void> {
    const until = seconds === undefined ? null : this.clock.wall() + seconds * 1000;
    return this.#change([...this.current.filter((pause) => pause.group !== group), { group, until }]);
  }

  /** Resuming every group lifts every pause. */
  resume(group: string): Promise<void> {
    return this.#change(this.current.filter((pause) => group !== EVERY_GROUP && pause.group !== group));
  }

  /** Takes another instance's pauses in place of these. */
  adopt(record: PauseRecord): Promise<void> {
    this.#record = record;
    const { groups } = this;
    this.#published = groups.length;
    return this.publish(groups);
  }

  /** Call it once a second. */
  expire(): void {
    if (this.current.length !== this.#published) void this.adopt(this.#record);
  }

  /** A change is later than any that was known here, even if this host's clock is behind. */
  #change(pauses: Pause[]): Promise<void> {
    const published = this.adopt({ at: Math.max(Math.floor(this.clock.wall()), this.#record.at + 1), pauses });
    this.onChange();
    return published;
  }
}

/** A worker's view of them. */
export class PausedGroups {
  #byIndex: boolean[] = [];

  constructor(
    private readonly groups: Group[],
    paused: string[],
  ) {
    this.set(paused);
  }

  set(paused: string[]): void {
    this.#byIndex = this.groups.map(({ name }) => paused.includes(name) || paused.includes(EVERY_GROUP));
  }

  has(group: number): boolean {
    return this.#byIndex[group];
  }
}
