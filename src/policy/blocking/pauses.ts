/** Pausing the lists, for everyone or for one client group. */
import type { Clock } from "../../system/clock.ts";
import type { Group } from "./load.ts";

export const EVERY_GROUP = "*";
export const MAX_PAUSE_SECONDS = 365 * 86_400;

export interface Pause {
  /** A group's name, or `EVERY_GROUP`. */
  group: string;
  /** Unix milliseconds, or null for a pause that lasts until it is lifted. */
  until: number | null;
}

/** The main thread's record of the pauses. */
export class Pauses {
  /** Told of each change that is made here, as opposed to one that is adopted. */
  onChange: (pauses: Pause[]) => void = () => {};
  #pauses: Pause[] = [];

  /** `publish` resolves once every worker knows which groups are paused. */
  constructor(
    private readonly clock: Clock,
    private readonly publish: (groups: string[]) => Promise<void>,
  ) {}

  get current(): Pause[] {
    return this.#pauses.filter(({ until }) => until === null || until > this.clock.wall());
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
  adopt(pauses: Pause[]): Promise<void> {
    this.#pauses = pauses;
    return this.publish(this.groups);
  }

  /** Call it once a second. */
  expire(): void {
    if (this.current.length < this.#pauses.length) void this.adopt(this.current);
  }

  #change(pauses: Pause[]): Promise<void> {
    this.onChange(pauses);
    return this.adopt(pauses);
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
