/** A cache miss, from top to bottom: admit, join or claim, exchange, store, wake. */
import type { Claims } from "../cache/claims.ts";
import { FAILURE_RECHECK_SECONDS, type Failures } from "../cache/failures.ts";
import type { CachePolicy } from "../cache/policy.ts";
import type { CacheStore } from "../cache/store.ts";
import type { Config } from "../config/schema.ts";
import type { Log } from "../observe/log.ts";
import type { LoadLimit, LoadSlot } from "../clients/load-limit.ts";
import { type Answer, Source } from "../query/answer.ts";
import { PendingAnswer } from "../query/pending-answer.ts";
import type { Query } from "../query/query.ts";
import { failure, internalFailure } from "../query/replies.ts";
import type { Asker, Resolver, Upstreams } from "../query/resolver.ts";
import { type Deadlines, Timed } from "../system/deadlines.ts";
import { noteMiss } from "../system/garbage.ts";
import { IntMap } from "../system/int-map.ts";
import { ErrorCode, isDnssecError } from "../wire/edns.ts";

/** RFC 8767 §5: how long a client waits for a fresh answer when there is a stale one. */
const STALE_WAIT_MS = 1800;
const CACHED_ERROR = { code: ErrorCode.CachedError, text: "no upstream could answer this a moment ago" };
const CACHED_BOGUS = { code: ErrorCode.DnssecBogus, text: "a validating upstream rejected this a moment ago" };

export interface MissParts {
  config: Pick<Config, "cache" | "cache_failure_ttl" | "timeout">;
  limit: LoadLimit;
  store: CacheStore;
  cachePolicy: CachePolicy;
  failures: Failures;
  /** None if no other worker shares the cache. */
  claims: Claims | undefined;
  upstreams: Upstreams;
  deadlines: Deadlines;
  log: Log;
}

/** The last stage. Identical queries share one miss, which also denies a spoofer many targets (RFC 5452 §5). */
export class Misses implements Resolver {
  readonly #inFlight = new IntMap<Miss>();

  constructor(private readonly parts: MissParts) {}

  resolve(query: Query): Answer | PromiseLike<Answer> {
    const { limit, cachePolicy, failures, store } = this.parts;
    const stale = cachePolicy.stale(query);
    const slot = limit.take(query);
    if (slot === undefined) return stale ?? limit.turnAway(query);

    const hash = query.key.hash(store.seed);
    const earlier = this.#find(query, hash);
    const miss = earlier ?? new Miss(this.parts, this.#inFlight, query.keep(), hash);
    const waits = stale === undefined || !failures.failedWithin(hash, FAILURE_RECHECK_SECONDS);
    const client = miss.join(slot, stale);
    if (earlier === undefined) miss.start();
    return waits ? (client.answer ?? client) : stale;
  }

  /** Fetches and stores an answer that no client waits for. Returns false if it is already on its way. */
  refresh(query: Query): boolean {
    const hash = query.key.hash(this.parts.store.seed);
    if (this.#find(query, hash) !== undefined) return false;
    new Miss(this.parts, this.#inFlight, query, hash).start();
    return true;
  }

  #find({ key }: Query, hash: number): Miss | undefined {
    const miss = this.#inFlight.get(hash);
    return miss?.query.key.matches(key.words, 0, key.length) ? miss : undefined;
  }
}

/** A node in the linked list of a miss's clients. */
class WaitingClient extends PendingAnswer {
  constructor(
    readonly slot: LoadSlot,
    readonly next: WaitingClient | undefined,
  ) {
    super();
  }
}

/** One upstream question, and everyone who waits for it. */
class Miss extends Timed implements Asker {
  readonly #mayCache: boolean;
  #clients: WaitingClient | undefined = undefined;
  #stale: Answer | undefined = undefined;
  #isOverdue = false;
  /** Whether over half of the timeout was left for the exchange. Otherwise a failure is not cached. */
  #hadEnoughTime = false;

  constructor(
    private readonly parts: MissParts,
    private readonly inFlight: IntMap<Miss>,
    readonly query: Query,
    private readonly hash: number,
  ) {
    super();
    this.#mayCache = parts.cachePolicy.covers(query);
  }

  join(slot: LoadSlot, stale: Answer | undefined): PendingAnswer {
    const { deadlines, config } = this.parts;
    const client = (this.#clients = new WaitingClient(slot, this.#clients));
    if (stale === undefined) return client;
    if (this.#isOverdue) client.give(stale);
    if (this.#stale === undefined) deadlines.set(this, deadlines.clock.now() + Math.min(STALE_WAIT_MS, config.timeout));
    this.#stale = stale;
    return client;
  }

  /** The clients take the stale answer, and the exchange goes on for those who come later. */
  onDue(): void {
    this.#isOverdue = true;
    if (this.#stale !== undefined) this.#answerClients(this.#stale);
  }

  /** Of all the workers, the first to claim a question asks it. The others wait, and read what it stored. */
  start(): void {
    const { claims, config } = this.parts;
    this.inFlight.set(this.hash, this);
    if (config.cache) noteMiss();
    if (claims === undefined || !this.#mayCache) return this.#exchange();
    const otherWorker = claims.claim(this.hash, config.timeout);
    if (otherWorker === undefined) this.#lookAgain(false);
    else void otherWorker.then(this.#lookAgain.bind(this, true));
  }

  /** Even without a wait: another worker may have finished between the lookup and the claim. */
  #lookAgain(hasWaited: boolean): void {
    const { store, cachePolicy } = this.parts;
    const stored = store.peek(this.query) ?? (hasWaited ? cachePolicy.handedOver(this.query) : undefined);
    if (stored === undefined) this.#exchange();
    else this.#wake(stored);
  }

  /** What has just failed fails again at once, so that clients' retries do not reach the upstreams (RFC 9520). */
  #exchange(): void {
    const { config, failures, upstreams, deadlines, log } = this.parts;
    if (config.cache && failures.failedWithin(this.hash, config.cache_failure_ttl))
      return this.#wake(failure(this.query, failures.wasBogus(this.hash) ? CACHED_BOGUS : CACHED_ERROR));
    const leftMs = config.timeout - (performance.now() - this.query.keptAt);
    this.#hadEnoughTime = leftMs > config.timeout / 2;
    try {
      upstreams.ask(this, deadlines.clock.now() + leftMs);
    } catch (error) {
      this.#wake(internalFailure(this.query, error, log));
    }
  }

  /** Called with the upstreams' answer or failure, after the server's health has been noted. */
  settle(answer: Answer): void {
    const { config, failures, cachePolicy, log } = this.parts;
    const failed = answer.source === Source.Failed;
    try {
      if (config.cache && this.#hadEnoughTime) failures.note(this.hash, failed, isDnssecError(answer.error));
      if (this.#mayCache && !failed) cachePolicy.store(this.query, answer);
    } catch (error) {
      return this.#wake(internalFailure(this.query, error, log));
    }
    this.#wake(answer);
  }

  #wake(answer: Answer): void {
    const { claims, limit, deadlines } = this.parts;
    if (this.inFlight.get(this.hash) === this) this.inFlight.delete(this.hash);
    if (this.#mayCache) claims?.release(this.hash);
    deadlines.clear(this);
    for (let client = this.#clients; client !== undefined; client = client.next) limit.release(client.slot);
    this.#answerClients(answer.source === Source.Failed ? (this.#stale ?? answer) : answer);
    this.#clients = undefined;
  }

  #answerClients(answer: Answer): void {
    for (let client = this.#clients; client !== undefined; client = client.next) client.give(answer);
  }
}
