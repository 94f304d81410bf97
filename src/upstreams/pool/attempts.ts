/** One question's attempts on the upstreams, all within one deadline. The first usable reply wins. */
import type { Answer } from "../../query/answer.ts";
import { failure } from "../../query/replies.ts";
import { type Asker, NO_OTHER_SERVER } from "../../query/resolver.ts";
import { Timed } from "../../system/deadlines.ts";
import { messageOf } from "../../system/errors.ts";
import type { ExtendedError } from "../../wire/edns.ts";
import { Flag, flagsOf } from "../../wire/header.ts";
import { withQuestion } from "../../wire/records.ts";
import { overdueAfterMs } from "../net/overdue.ts";
import { firstForm, QueryForm, isMisunderstood, outgoingQuery, plainerForm } from "../outgoing.ts";
import { ENDED, type Exchange, type Pending, Throttled } from "../transport.ts";
import { type Decline, dnssecFailure, reasonFor } from "./declines.ts";
import type { Pool } from "./pool.ts";
import { readReply, isConclusive } from "./reply.ts";
import { isHealthy, type Upstream } from "./upstream.ts";

/** Attempts after those that the strategy starts with. */
const MAX_RETRIES = 3;
/** A silent server is given this much of the time, and at most a second, before another is asked as well. */
const FAILOVER_SHARE = 1 / 3;
const MAX_FAILOVER_MS = 1000;
/** With less time than this left, another attempt would only count against its server. */
const MIN_ATTEMPT_MS = 3;
const NO_DECLINES: readonly Decline[] = [];
const NO_SERVERS: readonly string[] = [];

/** One server, asked in one form. */
class Attempt implements Exchange {
  pending: Pending = ENDED;
  isWaiting = true;
  /** Whether asking this server again would bring the same. */
  isFinal = false;

  constructor(
    private readonly attempts: Attempts,
    readonly upstream: Upstream,
    readonly form: QueryForm,
    readonly query: Uint8Array,
    readonly startedAt: number,
    readonly timeoutMs: number,
  ) {}

  succeed(reply: Uint8Array, relay?: string): void {
    if (this.isWaiting) this.attempts.onReply(this, reply, relay);
  }

  fail(error: Error): void {
    if (this.isWaiting) this.attempts.onError(this, error);
  }
}

export class Attempts extends Timed {
  /** The latest for each time that a server was chosen. */
  #attempts: Attempt[] = [];
  #declines = NO_DECLINES;
  #isSettled = false;
  readonly #budgetMs: number;
  /** Three things may fall due before the deadline: a hedge, a failover to another server, and a repeat. */
  #hedgeAt = Infinity;
  #failoverAt = Infinity;
  #repeatAt = Infinity;
  #repeats = 0;

  constructor(
    private readonly pool: Pool,
    private readonly asker: Asker,
    private readonly deadline: number,
    now: number,
  ) {
    super();
    this.#budgetMs = deadline - now;
  }

  start(now: number): void {
    const { hedges, parallel } = this.pool.strategy;
    hedges?.earn();
    this.#advance(now);
    for (let more = Math.min(parallel, this.pool.healthyCount) - 1; more > 0; more--) this.#advance(now);
  }

  onDue(now: number): void {
    if (now >= this.deadline) return this.#timeOut();
    if (now >= this.#failoverAt) {
      this.#failoverAt = Infinity;
      this.#attempts.findLast(isWaiting)?.upstream.health.failed(this.#failoverMs);
      this.#advance(now);
    } else if (now >= this.#hedgeAt) {
      this.#hedgeAt = Infinity;
      if (this.#unasked(now).some(isHealthy) && this.pool.strategy.hedges?.spend()) this.#advance(now);
    } else if (now >= this.#repeatAt) this.#repeat(now);
    this.#schedule();
  }

  /** Starts the next attempt. If there is none to start or to wait for, gives up. */
  #advance(now: number): void {
    if (this.#isSettled) return;
    const mayAsk = this.deadline - now >= MIN_ATTEMPT_MS && this.#attempts.length < this.#maxAttempts;
    const upstream = mayAsk ? this.#choose(now) : undefined;
    if (upstream !== undefined)
      this.#ask(upstream, firstForm(upstream.health.formAt(now), this.asker), this.#attempts.length, now);
    else if (!this.#attempts.some(isWaiting)) this.#settle(failure(this.asker.query, this.#reason(now)));
  }

  #reason(now: number): ExtendedError {
    const isExhausted = this.#attempts.length === 0 && this.#avoided.length > 0 && this.#unasked(now).length === 0;
    return isExhausted ? NO_OTHER_SERVER : reasonFor(this.#declines);
  }

  /** A healthy server that has not been asked, else any that has not, else once more one that could not be reached. */
  #choose(now: number): Upstream | undefined {
    const { pool } = this;
    if (this.#attempts.length === 0 && this.#avoided.length === 0) return pool.first(now);
    const unasked = this.#unasked(now);
    const healthy = unasked.filter(isHealthy);
    if (unasked.length > 0) return pool.strategy.choose(healthy.length > 0 ? healthy : unasked);
    if (this.#attempts.length > pool.size || this.#attempts.some(isWaiting)) return undefined;
    return leastFailing(this.#attempts.filter(({ isFinal }) => !isFinal))?.upstream;
  }

  #unasked(now: number): Upstream[] {
    const isAsked = (upstream: Upstream): boolean =>
      this.#avoided.includes(upstream.server.name) || this.#attempts.some((each) => each.upstream === upstream);
    return this.pool.ranked(now).filter((upstream) => !isAsked(upstream));
  }

  get #avoided(): readonly string[] {
    return this.asker.avoid ?? NO_SERVERS;
  }

  #ask(upstream: Upstream, form: QueryForm, index: number, now: number): void {
    const { health, transport } = upstream;
    const { strategy, needs } = this.pool;
    const query = outgoingQuery(this.asker, needs.meta, form);
    const attempt = new Attempt(this, upstream, form, query, now, this.deadline - now);
    // A literal holds exactly one element. Assigning into an empty array would allocate spare room.
    if (this.#attempts.length === 0) this.#attempts = [attempt];
    else this.#attempts[index] = attempt;
    health.used(now);
    health.traffic.asked();

    const othersLeft = this.#othersLeft(now);
    this.#failoverAt = othersLeft ? now + this.#failoverMs : Infinity;
    this.#hedgeAt = othersLeft && strategy.hedges !== undefined ? now + health.lateMs : Infinity;
    // In a race, the other servers make up for a lost packet, so nothing is repeated.
    this.#repeatAt = othersLeft && strategy.parallel > 1 ? Infinity : now + this.#repeatMs(upstream);
    this.#schedule();
    attempt.pending = transport.send(attempt);
  }

  /** Resends in case of packet loss. It happens only once while there are other servers left to ask. */
  #repeat(now: number): void {
    const attempt = leastFailing(this.#attempts.filter(isWaiting));
    this.#repeats++;
    this.#repeatAt = attempt === undefined || this.#othersLeft(now) ? Infinity : now + this.#repeatMs(attempt.upstream);
    attempt?.pending.repeat();
  }

  #repeatMs({ health }: Upstream): number {
    return overdueAfterMs(health.roundTripMs, this.#budgetMs) * (1 << this.#repeats);
  }

  get #failoverMs(): number {
    return Math.min(MAX_FAILOVER_MS, this.#budgetMs * FAILOVER_SHARE);
  }

  get #maxAttempts(): number {
    return this.pool.strategy.parallel + MAX_RETRIES;
  }

  #othersLeft(now: number): boolean {
    if (this.#attempts.length >= this.#maxAttempts) return false;
    return this.#avoided.length === 0 ? this.#attempts.length < this.pool.size : this.#unasked(now).length > 0;
  }

  /** An attempt that has lost the race runs to its end, so that its server's health is updated. */
  #schedule(): void {
    const { deadlines } = this.pool;
    if (!this.#attempts.some(isWaiting)) deadlines.clear(this);
    else if (this.#isSettled) deadlines.set(this, this.deadline);
    else deadlines.set(this, Math.min(this.deadline, this.#hedgeAt, this.#failoverAt, this.#repeatAt));
  }

  onReply(attempt: Attempt, reply: Uint8Array, relay: string | undefined): void {
    const { upstream } = attempt;
    const { health } = upstream;
    const now = this.pool.deadlines.clock.now();
    let answer: Answer;
    try {
      const subnet = attempt.form === QueryForm.Full ? this.asker.query.subnet : undefined;
      answer = readReply(withQuestion(attempt.query, reply), subnet);
    } catch (error) {
      return this.onError(attempt, error);
    }
    attempt.isWaiting = false;
    answer.server = upstream.server.name;
    answer.relay = relay;
    health.replied();
    if (!isConclusive(answer, flagsOf(reply))) return this.#onDecline(attempt, answer, now);

    health.answered(now - attempt.startedAt);
    if (attempt.form > health.formAt(now)) health.needs(attempt.form, now);
    if (this.#isSettled) return this.#schedule();
    // A server that has not yet replied has taken at least this long. Recording that now moves traffic sooner.
    for (const other of this.#attempts) if (other.isWaiting) other.upstream.health.lostRace(now - other.startedAt);
    if (this.#declines.length === 0) this.#settle(answer);
    else void this.#settleAfterDeclines(attempt, answer, now);
  }

  /** If the server may have rejected one of our additions, it is asked again in a plainer form. */
  #onDecline(attempt: Attempt, answer: Answer, now: number): void {
    const { upstream } = attempt;
    attempt.isFinal = true;
    upstream.health.traffic.failed();
    const form = plainerForm(attempt.form, this.asker, answer, upstream.server.target);
    if (form !== undefined && !this.#isSettled) return this.#ask(upstream, form, this.#attempts.indexOf(attempt), now);
    if (isMisunderstood(answer.rcode)) void this.pool.needs.signatures?.strips(upstream.server.name);
    this.#declines = [...this.#declines, { upstream, answer }];
    this.#advance(now);
    this.#schedule();
  }

  /** An answer wins over another server's SERVFAIL or REFUSED, unless that was a DNSSEC validation failure. */
  async #settleAfterDeclines({ upstream, query }: Attempt, answer: Answer, now: number): Promise<void> {
    this.#isSettled = true;
    this.#schedule();
    const declines = this.#declines;
    const validated = this.asker.wantsProofs || upstream.server.validates || flagsOf(answer.bytes) & Flag.AuthenticData;
    const timeoutMs = Math.max(MIN_ATTEMPT_MS, Math.min(this.deadline - now, this.#failoverMs));
    const bogus = validated ? undefined : await dnssecFailure(declines, query, timeoutMs);
    // Another server could answer, so the servers that declined were at fault, and not the name.
    if (bogus === undefined) for (const decline of declines) decline.upstream.health.sample(this.#budgetMs);
    this.#settle(bogus === undefined ? answer : failure(this.asker.query, bogus));
  }

  onError(attempt: Attempt, error: unknown): void {
    const { health, server } = attempt.upstream;
    attempt.isWaiting = false;
    attempt.isFinal = error instanceof Throttled;
    if (attempt.isFinal) health.sample(this.#budgetMs);
    else health.failed(this.#budgetMs);
    health.traffic.failed();
    this.pool.log.info(`upstream ${server.name}: ${messageOf(error)}`);
    this.#advance(this.pool.deadlines.clock.now());
    this.#schedule();
  }

  #timeOut(): void {
    for (const attempt of this.#attempts.filter(isWaiting)) {
      attempt.pending.cancel();
      if (attempt.isWaiting) this.onError(attempt, "timed out");
    }
  }

  #settle(answer: Answer): void {
    this.#isSettled = true;
    this.#schedule();
    this.asker.settle(answer);
  }
}

const isWaiting = (attempt: Attempt): boolean => attempt.isWaiting;

/** The latest of those whose servers have failed least of late. */
function leastFailing(attempts: Attempt[]): Attempt | undefined {
  return attempts.toSorted((a, b) => b.upstream.health.failuresInRow - a.upstream.health.failuresInRow).at(-1);
}
