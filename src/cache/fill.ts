import type { Answer } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import type { SlowResolver } from "../query/resolver.ts";
import type { Clock } from "../system/clock.ts";
import type { Claims } from "./claims.ts";
import type { TtlPolicy } from "./lifetime.ts";
import type { CacheStore } from "./store.ts";

export interface FillParts {
  store: CacheStore;
  claims: Claims;
  ttls: TtlPolicy;
  clock: Clock;
  timeoutMs: number;
}

/** Fetches an answer and stores it. If another worker is already doing so, waits and reads what it stored. */
export class CacheFill implements SlowResolver {
  constructor(
    private readonly parts: FillParts,
    private readonly next: SlowResolver,
  ) {}

  async resolve(query: Query): Promise<Answer> {
    const { store, claims, ttls, clock, timeoutMs } = this.parts;
    const hash = query.key.hash(store.seed);
    const otherWorker = claims.claim(hash, timeoutMs);
    try {
      if (otherWorker !== undefined) await otherWorker;
      // Even without a wait: another worker may have finished between the miss and the claim.
      const stored = store.get(query);
      if (stored !== undefined) return stored;

      const answer = await this.next.resolve(query);
      const cacheable = ttls.admit(answer);
      if (cacheable !== undefined) store.put(query.key, cacheable, clock.seconds());
      return answer;
    } finally {
      claims.release(hash);
    }
  }
}
