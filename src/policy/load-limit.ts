import type { Log } from "../observe/log.ts";
import type { Answer } from "../query/answer.ts";
import type { HashSeed } from "../query/key.ts";
import type { Query } from "../query/query.ts";
import { failure } from "../query/replies.ts";
import type { Resolver, SlowResolver } from "../query/resolver.ts";
import { IntMap } from "../system/int-map.ts";
import { formatAddress, isIPv4 } from "../wire/address.ts";
import { ErrorCode } from "../wire/edns.ts";
import { combine, PrefixHash } from "./abuse/prefix-hash.ts";

const OVERLOADED = { code: ErrorCode.Other, text: "too many queries are waiting" };

/** The places that the holders of one kind have. Each may fill only a part of what the others leave. */
class Shares {
  readonly #held = new IntMap<number>();

  constructor(private readonly part: number) {}

  /** How many of the `free` places this holder may still take. */
  room(holder: number, free: number): number {
    if (free <= 0) return 0;
    const held = this.#held.get(holder) ?? 0;
    return Math.max(1, Math.floor((free + held) * this.part)) - held;
  }

  add(holder: number, places: number): void {
    const held = (this.#held.get(holder) ?? 0) + places;
    if (held === 0) this.#held.delete(holder);
    else this.#held.set(holder, held);
  }
}

export interface LoadLimitParts {
  capacity: number;
  /** Whether there is more than one upstream set to keep room for. */
  routed: boolean;
  seed: HashSeed;
  log: Log;
}

/**
 * The door to the slow path. It bounds the queries that wait, and turns the rest away at once. Places are shared
 * among upstream sets, a set's among networks, and a network's among addresses. So a client that waits on a dead set
 * still reaches the others, and neither one host of an IPv6 network nor one that hops addresses shuts anyone out.
 */
export class LoadLimit implements Resolver {
  readonly #sets: Shares;
  readonly #networksInSet = new Shares(0.95);
  readonly #addressesInSet = new Shares(0.8);
  /** Over all sets, or a client could take its part of each in turn. */
  readonly #networks = new Shares(0.95);
  readonly #networkHash: PrefixHash;
  readonly #addressHash: PrefixHash;
  #free: number;
  #warnedAt = 0;

  constructor(
    private readonly parts: LoadLimitParts,
    private readonly next: SlowResolver,
  ) {
    this.#free = parts.capacity;
    this.#sets = new Shares(parts.routed ? 0.9 : 1);
    this.#networkHash = new PrefixHash(parts.seed, 32, 64);
    this.#addressHash = new PrefixHash(parts.seed, 32, 128);
  }

  resolve(query: Query): Answer | Promise<Answer> {
    const set = query.key.upstreamSet;
    const network = this.#networkHash.of(query.client);
    const networkInSet = combine(network, set);
    const addressInSet = combine(this.#addressHash.of(query.client), set);

    const setRoom = this.#sets.room(set, this.#free);
    if (setRoom <= 0) return this.#shed(query, false);
    const networkRoom = isIPv4(query.client) ? setRoom : this.#networksInSet.room(networkInSet, setRoom);
    if (this.#addressesInSet.room(addressInSet, networkRoom) <= 0 || this.#networks.room(network, this.#free) <= 0)
      return this.#shed(query, true);

    const hold = (places: number): void => {
      this.#free -= places;
      this.#sets.add(set, places);
      this.#networks.add(network, places);
      this.#networksInSet.add(networkInSet, places);
      this.#addressesInSet.add(addressInSet, places);
    };
    const leave = (): void => hold(-1);
    const answer = this.next.resolve(query.keep());
    hold(1);
    answer.then(leave, leave);
    return answer;
  }

  #shed(query: Query, clientAlone: boolean): Answer {
    if (this.#warnedAt !== query.now) {
      this.parts.log.warn(
        clientAlone
          ? `${formatAddress(query.client)} has its share of max_clients waiting for upstreams; failing its new misses`
          : "as many queries as max_clients allows are waiting for a set of upstreams; failing new misses for it",
      );
    }
    this.#warnedAt = query.now;
    return failure(query, OVERLOADED);
  }
}
