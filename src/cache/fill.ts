import { type Answer, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import type { SlowResolver } from "../query/resolver.ts";
import type { Clock } from "../system/clock.ts";
import type { NameMap } from "../wire/name-map.ts";
import type { Claims } from "./claims.ts";
import { encodeEntry } from "./entry.ts";
import type { TtlPolicy } from "./lifetime.ts";
import type { CacheStore } from "./store.ts";

const HANDOVER_SECONDS = 1;

export interface FillParts {
  store: CacheStore;
  /** Passes an answer that may not be cached to the workers that were waiting for it. */
  handovers: CacheStore;
  claims: Claims;
  ttls: TtlPolicy;
  /** `cache_exclude`. */
  excluded: NameMap<true>;
  onStored?: (entry: Int32Array) => void;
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
    const { store, handovers, claims, excluded, timeoutMs } = this.parts;
    if (!excluded.isEmpty && excluded.closest(query.labels)) return this.next.resolve(query);
    const hash = query.key.hash(store.seed);
    const otherWorker = claims.claim(hash, timeoutMs);
    try {
      if (otherWorker !== undefined) await otherWorker;
      // Even without a wait: another worker may have finished between the miss and the claim.
      const stored = store.peek(query) ?? (otherWorker && handovers.peek(query));
      if (stored !== undefined) return stored;

      const answer = await this.next.resolve(query);
      if (answer.source !== Source.Failed) this.#keep(query, answer);
      return answer;
    } finally {
      claims.release(hash);
    }
  }

  #keep({ key, subnet }: Query, answer: Answer): void {
    const { store, handovers, ttls, clock } = this.parts;
    const cacheable = ttls.admit(answer);
    const scoped = subnet === undefined ? key : key.scopedTo(subnet, answer.scopeBits);
    // An older answer must not come back as stale once the upstream has said otherwise (RFC 8767 §4).
    if (cacheable === undefined || scoped !== key) store.delete(key);
    if (cacheable === undefined) {
      handovers.put(key, { answer, seconds: HANDOVER_SECONDS, ttlOffsets: [] }, clock.seconds());
      return;
    }
    const entry = encodeEntry(scoped, cacheable, clock.seconds());
    store.insert(entry, clock.seconds(), scoped);
    this.parts.onStored?.(entry);
  }
}
