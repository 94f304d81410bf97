/** One query's attempts on the upstreams, all within one deadline. The first usable reply wins. */
import type { Log } from "../../observe/log.ts";
import type { Answer } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import { failure } from "../../query/replies.ts";
import type { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { Flag, flagsOf } from "../../wire/header.ts";
import { type Decline, dnssecFailure, reasonFor } from "./declines.ts";
import { isUsable, readReply } from "./reply.ts";
import type { Strategy } from "./strategy.ts";
import type { Upstream } from "./upstream.ts";

/** Attempts after those that the strategy starts with. */
const MAX_RETRIES = 3;
/** A silent server is given this much of the time, and at most a second, before another is asked as well. */
const PATIENCE_SHARE = 1 / 3;
const MAX_PATIENCE_MS = 1000;
/** With no other server left, one that is silent is asked again half way, in case a packet or connection was lost. */
const REPEAT_SHARE = 1 / 2;
/** With less time than this left, another attempt would only count against its server. */
const MIN_ATTEMPT_MS = 3;

export interface AttemptParts {
  upstreams: Upstream[];
  strategy: Strategy;
  clock: Clock;
  log: Log;
}

/** A query on its way upstream. */
export interface Errand {
  query: Query;
  /** What is sent. */
  wire: Uint8Array;
  /** By `performance.now()`. */
  deadline: number;
}

interface Attempt {
  upstream: Upstream;
  startedAt: number;
  pending: boolean;
}

export class Attempts {
  readonly #budgetMs: number;
  readonly #attempts: Attempt[] = [];
  readonly #declines: Decline[] = [];
  #timer: Timer | undefined;
  #settled = false;

  constructor(
    private readonly parts: AttemptParts,
    private readonly errand: Errand,
    private readonly settle: (answer: Answer | Promise<Answer>) => void,
  ) {
    this.#budgetMs = errand.deadline - performance.now();
  }

  start(): void {
    const { strategy, upstreams } = this.parts;
    strategy.hedges?.earn();
    const width = strategy.width === 1 ? 1 : Math.min(strategy.width, upstreams.filter(isHealthy).length);
    for (let asked = 0; asked < Math.max(1, width); asked++) this.#advance();
  }

  /** Starts the next attempt. If there is none to start or to wait for, gives up. */
  #advance(outOfPatience: boolean = false): void {
    if (this.#settled) return;
    const mayAsk = this.#leftMs >= MIN_ATTEMPT_MS && this.#attempts.length < this.parts.strategy.width + MAX_RETRIES;
    const waiting = this.#attempts.some(({ pending }) => pending);
    const upstream = mayAsk ? this.#choose(outOfPatience || !waiting) : undefined;
    if (upstream !== undefined) return this.#ask(upstream);
    if (!waiting) this.#finish(failure(this.errand.query, reasonFor(this.#declines)));
  }

  get #leftMs(): number {
    return this.errand.deadline - performance.now();
  }

  get #unasked(): Upstream[] {
    return this.parts.upstreams.filter((upstream) => !this.#attempts.some((attempt) => attempt.upstream === upstream));
  }

  /** A healthy server that has not been asked, else any that has not, else the likeliest to have only lost a packet. */
  #choose(mayRepeat: boolean): Upstream | undefined {
    const { upstreams, strategy } = this.parts;
    const unasked = this.#attempts.length === 0 ? upstreams : this.#unasked;
    const healthy = unasked.filter(isHealthy);
    if (unasked.length > 0) return strategy.choose(healthy.length > 0 ? healthy : unasked);
    if (!mayRepeat || this.#attempts.length > upstreams.length) return undefined;
    const silent = upstreams.filter((upstream) => !this.#declines.some((decline) => decline.upstream === upstream));
    return silent.toSorted((a, b) => b.health.streak - a.health.streak).at(-1);
  }

  #ask(upstream: Upstream): void {
    const attempt = { upstream, startedAt: performance.now(), pending: true };
    this.#attempts.push(attempt);
    upstream.health.used(this.parts.clock.now());
    upstream.health.traffic.asked();
    this.#waitFor(upstream);
    upstream.transport.exchange(this.errand.wire, this.errand.deadline - attempt.startedAt).then(
      (reply) => this.#onReply(attempt, reply),
      (error: unknown) => this.#onError(attempt, error),
    );
  }

  /** Sets the one timer: for a hedge, if there is to be one, and then for the end of our patience. */
  #waitFor({ health }: Upstream): void {
    const { upstreams, strategy } = this.parts;
    const othersLeft = this.#attempts.length < upstreams.length;
    const patienceMs = othersLeft ? this.#patienceMs : this.#budgetMs * REPEAT_SHARE;
    const losePatience = (): void => {
      health.failed(patienceMs);
      this.#advance(true);
    };
    const hedge = (): void => {
      if (this.#unasked.some(isHealthy) && strategy.hedges?.spend()) this.#advance();
      else this.#timer = setTimeout(losePatience, patienceMs - health.lateMs);
    };
    clearTimeout(this.#timer);
    const mayHedge = strategy.hedges !== undefined && othersLeft && health.lateMs < patienceMs;
    this.#timer = mayHedge ? setTimeout(hedge, health.lateMs) : setTimeout(losePatience, patienceMs);
  }

  get #patienceMs(): number {
    return Math.min(MAX_PATIENCE_MS, this.#budgetMs * PATIENCE_SHARE);
  }

  #onReply(attempt: Attempt, reply: Uint8Array): void {
    const { upstream } = attempt;
    let answer: Answer;
    try {
      answer = readReply(reply, this.errand.query.subnet);
    } catch (error) {
      return this.#onError(attempt, error);
    }
    attempt.pending = false;
    answer.server = upstream.server.name;
    upstream.health.replied();
    if (!isUsable(reply)) {
      upstream.health.traffic.failed();
      this.#declines.push({ upstream, answer });
      return this.#advance();
    }
    upstream.health.answered(performance.now() - attempt.startedAt);
    if (this.#settled) return;
    // One that was asked earlier and is still out has taken at least this long. Saying so now moves traffic sooner.
    for (const other of this.#attempts)
      if (other.pending) other.upstream.health.outrun(performance.now() - other.startedAt);
    this.#finish(this.#declines.length === 0 ? answer : this.#overrule(upstream, answer));
  }

  /** An answer beats a decline, unless that would undo a validating server's DNSSEC failure. */
  async #overrule(upstream: Upstream, answer: Answer): Promise<Answer> {
    const validated = upstream.server.validates || flagsOf(answer.bytes) & Flag.AuthenticData;
    const timeoutMs = Math.max(MIN_ATTEMPT_MS, Math.min(this.#leftMs, this.#patienceMs));
    const bogus = validated ? undefined : await dnssecFailure(this.#declines, this.errand.wire, timeoutMs);
    if (bogus !== undefined) return failure(this.errand.query, bogus);
    // Only now is it clear that their failure was their own, and not the name's.
    for (const decline of this.#declines) decline.upstream.health.sample(this.#budgetMs);
    return answer;
  }

  #onError(attempt: Attempt, error: unknown): void {
    attempt.pending = false;
    attempt.upstream.health.failed(this.#budgetMs);
    attempt.upstream.health.traffic.failed();
    this.parts.log.info(`upstream ${attempt.upstream.server.name}: ${messageOf(error)}`);
    this.#advance();
  }

  #finish(answer: Answer | Promise<Answer>): void {
    clearTimeout(this.#timer);
    this.#settled = true;
    this.settle(answer);
  }
}

function isHealthy(upstream: Upstream): boolean {
  return !upstream.health.down;
}
