import type { CacheStore } from "../cache/store.ts";
import { type Answer, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import type { Resolver } from "../query/resolver.ts";
import type { Clock } from "../system/clock.ts";

const MINUTE_MS = 60_000;

export interface ShortcutParts {
  store: CacheStore;
  /** Changes whenever the stages behind might judge the same answer differently, and is the same in all workers. */
  generation: () => number;
  /** Whether they depend on the time of day too. */
  scheduled: boolean;
  clock: Clock;
}

/**
 * A cached answer that has once passed the stages behind this one, untouched, is stamped as cleared for the client's
 * group. Until the generation changes it is served from here, so that a million rules cost a hit nothing.
 */
export class Shortcut implements Resolver {
  constructor(
    private readonly parts: ShortcutParts,
    private readonly next: Resolver,
  ) {}

  resolve(query: Query): Answer | PromiseLike<Answer> {
    const { store } = this.parts;
    const stamp = this.#stampFor(query);
    const cleared = store.get(query, stamp);
    if (cleared !== undefined) return cleared;

    const entry = store.identify(query.key);
    const answer = this.next.resolve(query);
    // A stage that changes an answer makes a new one. One that an allow rule let through was never judged.
    if (answer === query.lent && answer.source === Source.Cache && !query.allowed) store.stamp(query.key, entry, stamp);
    return answer;
  }

  #stampFor({ group }: Query): number {
    const { generation, scheduled, clock } = this.parts;
    const minute = scheduled ? Math.floor(clock.wall() / MINUTE_MS) : 0;
    return ((Math.imul(generation(), 0x9e3779b1) + Math.imul(minute, 0x85ebca6b)) ^ (group << 1)) | 1;
  }
}
