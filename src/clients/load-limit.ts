import type { Log } from "../observe/log.ts";
import { Throttle } from "../observe/throttle.ts";
import type { Answer } from "../query/answer.ts";
import type { HashSeed } from "../query/key.ts";
import type { Query } from "../query/query.ts";
import { failure } from "../query/replies.ts";
import { IntMap } from "../system/int-map.ts";
import { formatAddress, isIPv4 } from "../wire/address.ts";
import { ErrorCode } from "../wire/edns.ts";
import { combine, IPV6_CLIENT_BITS, PrefixHash } from "./prefix.ts";

const OVERLOADED = { code: ErrorCode.Other, text: "too many queries are waiting" };
/** An address's places while its worker is falling behind. Few clients but the one that floods hold as many. */
const PLACES_DURING_FLOOD = 32;

/** The places that one holder has. */
interface Holding {
  readonly holder: number;
  places: number;
}

/** The places that the holders of one kind have. Each may fill only a part of what the others leave. */
class Shares {
  readonly #holdings = new IntMap<Holding>();

  constructor(private readonly percent: number) {}

  of(holder: number): Holding {
    return this.#holdings.get(holder) ?? { holder, places: 0 };
  }

  /** How many of the `free` places this holder may still take. */
  room({ places }: Holding, free: number): number {
    return free <= 0 ? 0 : Math.max(1, (((free + places) * this.percent) / 100) | 0) - places;
  }

  add(holding: Holding, places: number): void {
    if (holding.places === 0) this.#holdings.set(holding.holder, holding);
    if ((holding.places += places) === 0) this.#holdings.delete(holding.holder);
  }
}

/** What one waiting query holds. */
export interface LoadSlot {
  readonly set: Holding;
  readonly network: Holding;
  /** An IPv4 address is a network by itself. */
  readonly networkInSet: Holding | undefined;
  readonly addressInSet: Holding;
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
export class LoadLimit {
  readonly #sets: Shares;
  readonly #networksInSet = new Shares(95);
  readonly #addressesInSet = new Shares(80);
  /** Over all sets, or a client could take its part of each in turn. */
  readonly #networks = new Shares(95);
  readonly #networkHash: PrefixHash;
  readonly #addressHash: PrefixHash;
  #free: number;
  readonly #throttle = new Throttle(1);

  constructor(private readonly parts: LoadLimitParts) {
    this.#free = parts.capacity;
    this.#sets = new Shares(parts.routed ? 90 : 100);
    this.#networkHash = new PrefixHash(parts.seed, 32, IPV6_CLIENT_BITS);
    this.#addressHash = new PrefixHash(parts.seed, 32, 128);
  }

  /** A place for this query, if its client and its upstream set have room. */
  take({ key, client, duringFlood }: Query): LoadSlot | undefined {
    const addressInSet = this.#addressesInSet.of(combine(this.#addressHash.of(client), key.upstreamSet));
    if (duringFlood && addressInSet.places >= PLACES_DURING_FLOOD) return undefined;
    const set = this.#sets.of(key.upstreamSet);
    const network = this.#networks.of(this.#networkHash.of(client));
    const networkInSet = isIPv4(client) ? undefined : this.#networksInSet.of(combine(network.holder, set.holder));

    const setRoom = this.#sets.room(set, this.#free);
    const networkRoom = networkInSet === undefined ? setRoom : this.#networksInSet.room(networkInSet, setRoom);
    if (this.#addressesInSet.room(addressInSet, networkRoom) <= 0 || this.#networks.room(network, this.#free) <= 0)
      return undefined;
    const place = { set, network, networkInSet, addressInSet };
    this.#hold(place, 1);
    return place;
  }

  give(place: LoadSlot): void {
    this.#hold(place, -1);
  }

  /** The answer for a query that got no place. */
  turnAway(query: Query): Answer {
    if (this.#throttle.admits(query.now)) {
      this.parts.log.warn(
        this.#sets.room(this.#sets.of(query.key.upstreamSet), this.#free) > 0
          ? `${formatAddress(query.client)} has its share of max_clients waiting for upstreams; failing its new misses`
          : "as many queries as max_clients allows are waiting for a set of upstreams; failing new misses for it",
      );
    }
    return failure(query, OVERLOADED);
  }

  #hold(place: LoadSlot, count: number): void {
    this.#free -= count;
    this.#sets.add(place.set, count);
    this.#networks.add(place.network, count);
    if (place.networkInSet !== undefined) this.#networksInSet.add(place.networkInSet, count);
    this.#addressesInSet.add(place.addressInSet, count);
  }
}
