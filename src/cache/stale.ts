/** An expired answer is better than none (RFC 8767). */
import type { Config } from "../config/schema.ts";
import { type Answer, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import type { Resolver } from "../query/resolver.ts";
import { ErrorCode } from "../wire/edns.ts";
import { Rcode, rcodeOf } from "../wire/header.ts";
import type { Failures } from "./failures.ts";
import type { CacheStore } from "./store.ts";

/** RFC 8767 §5: how long a client waits for a fresh answer, and how long after a failure it waits no more. */
const MAX_CLIENT_WAIT_MS = 1800;
export const FAILURE_RECHECK_SECONDS = 30;

const STALE = { code: ErrorCode.StaleAnswer, text: "" };
const STALE_NXDOMAIN = { code: ErrorCode.StaleNxDomain, text: "" };

export class ServeStale implements Resolver {
  readonly #seconds: number;
  readonly #waitMs: number;

  constructor(
    config: Pick<Config, "cache_serve_stale" | "timeout">,
    private readonly store: CacheStore,
    private readonly failures: Failures,
    private readonly next: Resolver,
  ) {
    this.#seconds = config.cache_serve_stale;
    this.#waitMs = Math.min(MAX_CLIENT_WAIT_MS, config.timeout);
  }

  resolve(query: Query): Answer | Promise<Answer> {
    const kept = query.keep();
    const stale = this.store.peek(kept, this.#seconds);
    if (stale === undefined) return this.next.resolve(query);
    stale.from(Source.Stale, rcodeOf(stale.bytes) === Rcode.NxDomain ? STALE_NXDOMAIN : STALE);

    const waitMs = this.failures.failedWithin(query.key, FAILURE_RECHECK_SECONDS) ? 0 : this.#waitMs;
    // The refresh goes on after the client has its stale answer.
    const refresh = Promise.resolve(this.next.resolve(kept)).catch(() => stale);
    if (waitMs === 0) return stale;
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, waitMs, stale);
      void refresh.then((fresh) => {
        clearTimeout(timer);
        resolve(fresh.source === Source.Failed ? stale : fresh);
      });
    });
  }
}
