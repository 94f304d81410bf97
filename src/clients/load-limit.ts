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
/** How many queries of one address may wait while its worker is falling behind. Few ordinary clients need more. */
const SLOTS_DURING_FLOOD = 32;

/** How many slots one upstream set, network or address has taken. */
interface SlotCount {
  readonly key: number;
  slots: number;
}

/** Counts slots by key. One key may take only `percent` of the slots that the other keys have not taken. */
class SlotCounts {
  readonly #counts = new IntMap<SlotCount>();

  constructor(private readonly percent: number) {}

  of(key: number): SlotCount {
    return this.#counts.get(key) ?? { key, slots: 0 };
  }

  /** How many of the `free` slots this key may still take. */
  room({ slots }: SlotCount, free: number): number {
    return free <= 0 ? 0 : Math.max(1, (((free + slots) * this.percent) / 100) | 0) - slots;
  }

  add(count: SlotCount, slots: number): void {
    if (count.slots === 0) this.#counts.set(count.key, count);
    if ((count.slots += slots) === 0) this.#counts.delete(count.key);
  }
}

/** The counts that one waiting query is part of. */
export interface LoadSlot {
  readonly set: SlotCount;
  readonly network: SlotCount;
  /** An IPv4 address is a network by itself. */
  readonly networkInSet: SlotCount | undefined;
  readonly addressInSet: SlotCount;
}

export interface LoadLimitParts {
  capacity: number;
  /** Whether there is more than one upstream set to keep room for. */
  routed: boolean;
  seed: HashSeed;
  log: Log;
}

/**
 * Bounds the queries that wait for upstreams, and fails the rest at once. Each takes a slot. Slots are divided
 * among upstream sets, a set's among networks, and a network's among addresses. So a client that waits on a dead set
 * still reaches the others, and neither one host of an IPv6 network nor one that changes address shuts anyone out.
 */
export class LoadLimit {
  readonly #sets: SlotCounts;
  readonly #networksInSet = new SlotCounts(95);
  readonly #addressesInSet = new SlotCounts(80);
  /** Over all sets, or a client could take its part of each in turn. */
  readonly #networks = new SlotCounts(95);
  readonly #networkHash: PrefixHash;
  readonly #addressHash: PrefixHash;
  #free: number;
  readonly #throttle = new Throttle(1);

  constructor(private readonly parts: LoadLimitParts) {
    this.#free = parts.capacity;
    this.#sets = new SlotCounts(parts.routed ? 90 : 100);
    this.#networkHash = new PrefixHash(parts.seed, 32, IPV6_CLIENT_BITS);
    this.#addressHash = new PrefixHash(parts.seed, 32, 128);
  }

  /** A slot for this query, if its client and its upstream set have room. */
  take({ key, client, duringFlood }: Query): LoadSlot | undefined {
    const addressInSet = this.#addressesInSet.of(combine(this.#addressHash.of(client), key.upstreamSet));
    if (duringFlood && addressInSet.slots >= SLOTS_DURING_FLOOD) return undefined;
    const set = this.#sets.of(key.upstreamSet);
    const network = this.#networks.of(this.#networkHash.of(client));
    const networkInSet = isIPv4(client) ? undefined : this.#networksInSet.of(combine(network.key, set.key));

    const setRoom = this.#sets.room(set, this.#free);
    const networkRoom = networkInSet === undefined ? setRoom : this.#networksInSet.room(networkInSet, setRoom);
    if (this.#addressesInSet.room(addressInSet, networkRoom) <= 0 || this.#networks.room(network, this.#free) <= 0)
      return undefined;
    const slot = { set, network, networkInSet, addressInSet };
    this.#add(slot, 1);
    return slot;
  }

  release(slot: LoadSlot): void {
    this.#add(slot, -1);
  }

  /** The answer for a query that got no slot. */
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

  #add(slot: LoadSlot, count: number): void {
    this.#free -= count;
    this.#sets.add(slot.set, count);
    this.#networks.add(slot.network, count);
    if (slot.networkInSet !== undefined) this.#networksInSet.add(slot.networkInSet, count);
    this.#addressesInSet.add(slot.addressInSet, count);
  }
}
