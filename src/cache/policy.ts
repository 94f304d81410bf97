/** Decides which upstream answers are cached and for how long, and when an expired one may be served. */
import type { Config } from "../config/schema.ts";
import { type Answer, Security, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import type { Clock } from "../system/clock.ts";
import { writeU16 } from "../wire/bytes.ts";
import { ErrorCode } from "../wire/edns.ts";
import { Flag, flagsOf, Header, Rcode, rcodeOf } from "../wire/header.ts";
import { NameMap } from "../wire/name-map.ts";
import { encodeEntry } from "./entry.ts";
import { TtlPolicy, withoutFloors } from "./lifetime.ts";
import { deleteScopes, findScope } from "./scopes.ts";
import type { CacheStore } from "./store.ts";

const HANDOVER_SECONDS = 1;
const STALE = { code: ErrorCode.StaleAnswer, text: "" };
const STALE_NXDOMAIN = { code: ErrorCode.StaleNxDomain, text: "" };

export interface CachePolicyParts {
  store: CacheStore;
  /** Passes an answer that may not be cached to the workers that were waiting for it. */
  handovers: CacheStore;
  /** Given each entry that is stored. */
  onStored?: (entry: Int32Array) => void;
  clock: Clock;
}

export class CachePolicy {
  readonly #excluded: NameMap<true>;
  readonly #ttls: TtlPolicy;
  readonly #forwardedTtls: TtlPolicy;

  /** `groupSets` are the upstream sets of names that are not forwarded. A prefetch's TTL limits go by its set alone. */
  constructor(
    private readonly config: Config,
    private readonly groupSets: number[],
    private readonly parts: CachePolicyParts,
  ) {
    this.#excluded = new NameMap(config.cache_exclude.map((name) => [name, true] as const));
    this.#ttls = new TtlPolicy(config, parts.clock);
    this.#forwardedTtls = new TtlPolicy(withoutFloors(config), parts.clock);
  }

  covers(query: Query): boolean {
    return this.config.cache && (this.#excluded.isEmpty || !this.#excluded.closest(query.labels));
  }

  store({ key, subnet, forwarded }: Query, answer: Answer): void {
    const { store, handovers, onStored, clock } = this.parts;
    const ttls = forwarded || !this.groupSets.includes(key.upstreamSet) ? this.#forwardedTtls : this.#ttls;
    const seconds = ttls.admit(answer);
    const scoped = subnet === undefined ? key : key.scopedTo(subnet, answer.scopeBits);
    const now = clock.seconds();
    // An older answer must not come back as stale once the upstream has said otherwise (RFC 8767 §4).
    if (subnet !== undefined) deleteScopes(store, key, subnet);
    else if (seconds === 0) store.delete(key);
    if (seconds === 0) return handovers.put(key, answer, HANDOVER_SECONDS, now);
    store.put(scoped, answer, seconds, now);
    if (onStored !== undefined && this.#holdsElsewhere(answer)) onStored(encodeEntry(scoped, answer, seconds, now));
  }

  /** A failed or unfinished validation may be this host's fault, such as a wrong clock, so it is not shared. */
  #holdsElsewhere({ security }: Answer): boolean {
    return !this.config.dnssec.validate || security === Security.Secure || security === Security.Insecure;
  }

  handedOver(query: Query): Answer | undefined {
    return this.parts.handovers.peek(query);
  }

  /** An expired answer is better than none (RFC 8767). Its signatures may have expired too, so it is unchecked. */
  stale(query: Query): Answer | undefined {
    const seconds = this.config.cache ? this.config.cache_serve_stale : 0;
    const stale = seconds === 0 ? undefined : this.#expiredWithin(query, seconds);
    if (stale === undefined || stale.security === Security.Bogus) return undefined;
    writeU16(stale.bytes, Header.Flags, flagsOf(stale.bytes) & ~Flag.AuthenticData);
    return stale.from(Source.Stale, rcodeOf(stale.bytes) === Rcode.NxDomain ? STALE_NXDOMAIN : STALE);
  }

  #expiredWithin(query: Query, seconds: number): Answer | undefined {
    const { store } = this.parts;
    const { subnet, now } = query;
    if (subnet === undefined)
      return store.expiryOf(query.key) > now - seconds ? store.peek(query.keep(), seconds) : undefined;
    const kept = query.keep();
    const stale = findScope(store, kept.key, subnet, now - seconds) ? store.peek(kept, seconds) : undefined;
    kept.key.setSubnet(subnet, true);
    return stale;
  }
}
