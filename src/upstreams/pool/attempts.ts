/** One query's attempts on the upstreams, all within one deadline. The first usable reply wins. */
import type { Log } from "../../observe/log.ts";
import type { Answer } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import { failure } from "../../query/replies.ts";
import type { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { encodeQuery, ErrorCode } from "../../wire/edns.ts";
import { Flag, Rcode, rcodeOf } from "../../wire/header.ts";
import { isUsable, readReply } from "./reply.ts";
import type { Strategy } from "./strategy.ts";
import type { Upstream } from "./upstream.ts";

const MAX_ATTEMPTS = 4;
/** A silent server is given this much of `timeout`, and at most a second, before another is asked as well. */
const PATIENCE_SHARE = 1 / 3;
const MAX_PATIENCE_MS = 1000;
/** With no other server left, one that is silent is asked again half way, in case a packet or connection was lost. */
const REPEAT_SHARE = 1 / 2;
/** With less time than this left, another attempt would only count against its server. */
const MIN_ATTEMPT_MS = 3;

const NO_ANSWER = { code: ErrorCode.NoReachableAuthority, text: "no upstream answered" };

export interface AttemptParts {
  upstreams: Upstream[];
  strategy: Strategy;
  timeoutMs: number;
  clock: Clock;
  log: Log;
}

export class Attempts {
  readonly #wire: Uint8Array;
  readonly #deadline: number;
  readonly #asked: Upstream[] = [];
  /** Those that replied with SERVFAIL, REFUSED or the like. */
  readonly #declined: Upstream[] = [];
  #declining: Answer | undefined;
  #outstanding = 0;
  #timer: Timer | undefined;
  #settled = false;

  constructor(
    private readonly parts: AttemptParts,
    private readonly query: Query,
    private readonly settle: (answer: Answer) => void,
  ) {
    // RFC 6840 §5.7: AD in a query asks whether the answer was validated.
    const flags = Flag.RecursionDesired | Flag.AuthenticData | (query.flags & Flag.CheckingDisabled);
    this.#wire = encodeQuery(query.question, flags, query.dnssecOk);
    this.#deadline = query.keptAt + parts.timeoutMs;
  }

  /** Starts the next attempt. If there is none to start or to wait for, gives up. */
  advance(): void {
    clearTimeout(this.#timer);
    const leftMs = this.#deadline - performance.now();
    const upstream = leftMs >= MIN_ATTEMPT_MS && this.#asked.length < MAX_ATTEMPTS ? this.#choose() : undefined;
    if (upstream !== undefined) this.#ask(upstream, leftMs);
    else if (this.#outstanding === 0) this.#finish(this.#failure());
  }

  /** A healthy server that has not been asked, else any that has not, else one that may only have lost a packet. */
  #choose(): Upstream | undefined {
    const { upstreams, strategy } = this.parts;
    const unasked = upstreams.filter((upstream) => !this.#asked.includes(upstream));
    const healthy = unasked.filter((upstream) => !upstream.health.down);
    if (unasked.length > 0) return strategy(healthy.length > 0 ? healthy : unasked);
    if (this.#asked.length > upstreams.length) return undefined;
    return this.#asked.find((upstream) => !this.#declined.includes(upstream));
  }

  #ask(upstream: Upstream, leftMs: number): void {
    const { upstreams, timeoutMs, clock } = this.parts;
    const startedAt = performance.now();
    this.#asked.push(upstream);
    this.#outstanding++;
    upstream.health.used(clock.now());

    const hasAlternative = this.#asked.length < upstreams.length;
    const patienceMs = hasAlternative
      ? Math.min(MAX_PATIENCE_MS, timeoutMs * PATIENCE_SHARE)
      : timeoutMs * REPEAT_SHARE;
    this.#timer = setTimeout(() => {
      upstream.health.failed(patienceMs);
      this.advance();
    }, patienceMs);

    upstream.transport.exchange(this.#wire, leftMs).then(
      (reply) => this.#onReply(upstream, reply, performance.now() - startedAt),
      (error: unknown) => this.#onError(upstream, error),
    );
  }

  #onReply(upstream: Upstream, reply: Uint8Array, elapsedMs: number): void {
    let answer: Answer;
    try {
      answer = readReply(reply);
    } catch (error) {
      return this.#onError(upstream, error);
    }
    this.#outstanding--;
    upstream.health.replied();
    if (isUsable(reply)) {
      upstream.health.sample(elapsedMs);
      // Only now is it clear that their failure was their own, and not the name's.
      for (const other of this.#declined.splice(0)) other.health.sample(this.parts.timeoutMs);
      this.#finish(answer);
    } else {
      this.#declined.push(upstream);
      if (rcodeOf(reply) === Rcode.ServFail || this.#declining === undefined) this.#declining = answer;
      if (!this.#settled) this.advance();
    }
  }

  #onError(upstream: Upstream, error: unknown): void {
    this.#outstanding--;
    upstream.health.failed(this.parts.timeoutMs);
    this.parts.log.info(`upstream ${upstream.server.name}: ${messageOf(error)}`);
    if (!this.#settled) this.advance();
  }

  /** An upstream's own reason, such as a DNSSEC failure, is passed on. Its REFUSED is not: we did not refuse. */
  #failure(): Answer {
    if (this.#declining === undefined) return failure(this.query, NO_ANSWER);
    const rcode = rcodeOf(this.#declining.bytes);
    const what = rcode === Rcode.NoError ? "a truncated reply" : (Rcode[rcode]?.toUpperCase() ?? `code ${rcode}`);
    return failure(
      this.query,
      this.#declining.error ?? { code: ErrorCode.NetworkError, text: `upstream gave ${what}` },
    );
  }

  #finish(answer: Answer): void {
    clearTimeout(this.#timer);
    this.#settled = true;
    this.settle(answer);
  }
}
