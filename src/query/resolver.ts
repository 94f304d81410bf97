import { ErrorCode, type ExtendedError } from "../wire/edns.ts";
import type { Answer } from "./answer.ts";
import type { Query } from "./query.ts";

/** Anything that answers queries. It stays synchronous until it must wait, so a cache hit makes no promise. */
export interface Resolver {
  resolve(query: Query): Answer | PromiseLike<Answer>;
}

/** A query for the upstreams, with the callback for its answer. */
export interface Asker {
  /** From `keep()`, so it outlives the listener's buffers. */
  readonly query: Query;
  /** Whether it validates, and so needs signatures and the upstream's own checking off (RFC 6840 §5.9). */
  readonly wantsProofs?: boolean;
  /** The servers whose answers to this it has rejected. */
  readonly avoid?: readonly string[];
  /** Called once, perhaps at once, and with SERVFAIL if nothing better came. */
  settle(answer: Answer): void;
}

/** The error for an asker whose `avoid` lists every server. It is compared by identity. */
export const NO_OTHER_SERVER: ExtendedError = {
  code: ErrorCode.NoReachableAuthority,
  text: "no other upstream is left",
};

/** Whatever lies behind the cache. It calls back, since a promise for each step would cost as much as the steps. */
export interface Upstreams {
  /** `deadline` is by `Clock.now()`. */
  ask(asker: Asker, deadline: number): void;
}
