/** Questions that no upstream could answer lately (RFC 9520). */
import type { Config } from "../config/schema.ts";
import { type Answer, Source } from "../query/answer.ts";
import type { HashSeed, QueryKey } from "../query/key.ts";
import type { Query } from "../query/query.ts";
import { failure } from "../query/replies.ts";
import type { SlowResolver } from "../query/resolver.ts";
import type { Clock } from "../system/clock.ts";
import { ErrorCode } from "../wire/edns.ts";

/** A newer failure may take an older one's place, which only costs that one an early retry. */
const PLACES = 16_384;

const enum Word {
  Hash,
  FailedAt,
  Count,
}

/** Shared by all workers. It is apart from the cache, so that a failure never displaces a stale answer. */
export class Failures {
  readonly #words: Int32Array;

  static allocate(): SharedArrayBuffer {
    return new SharedArrayBuffer(PLACES * Word.Count * Int32Array.BYTES_PER_ELEMENT);
  }

  constructor(
    memory: SharedArrayBuffer,
    private readonly seed: HashSeed,
    private readonly clock: Clock,
  ) {
    this.#words = new Int32Array(memory);
  }

  note(key: QueryKey, failed: boolean): void {
    const hash = key.hash(this.seed);
    const at = placeOf(hash);
    if (failed) this.#words.set([hash, this.clock.seconds()], at);
    else if (this.#words[at + Word.Hash] === hash) this.#words[at + Word.Hash] = 0;
  }

  failedWithin(key: QueryKey, seconds: number): boolean {
    const hash = key.hash(this.seed);
    const at = placeOf(hash);
    return this.#words[at + Word.Hash] === hash && this.clock.seconds() - this.#words[at + Word.FailedAt] < seconds;
  }
}

function placeOf(hash: number): number {
  return ((hash >>> 1) % PLACES) * Word.Count;
}

const CACHED_ERROR = { code: ErrorCode.CachedError, text: "no upstream could answer this a moment ago" };

/** Fails at once what has just failed, so that clients' retries do not reach the upstreams. */
export class FailureMemory implements SlowResolver {
  constructor(
    private readonly failures: Failures,
    private readonly settings: Pick<Config, "cache_failure_ttl" | "timeout">,
    private readonly next: SlowResolver,
  ) {}

  async resolve(query: Query): Promise<Answer> {
    if (this.failures.failedWithin(query.key, this.settings.cache_failure_ttl)) return failure(query, CACHED_ERROR);
    // One that has spent its time waiting for something else fails for no fault of the name's.
    const hasFairChance = performance.now() - query.keptAt < this.settings.timeout / 2;
    const answer = await this.next.resolve(query);
    if (hasFairChance) this.failures.note(query.key, answer.source === Source.Failed);
    return answer;
  }
}
