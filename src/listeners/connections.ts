/** A worker's open TCP and DoT connections, and who gives way when there are too many (RFC 7766 §6.2.3). */
import { type Address, isIPv4 } from "../wire/address.ts";
import type { ListenerContext } from "./listener.ts";
import { Shares } from "./shares.ts";

/** How many connections are looked at to find an idle one. */
const CANDIDATES = 8;
/** Proxies' connections that have yet to name their client. */
const MAX_UNNAMED = 1024;

export interface Occupant {
  /** Whether the next move is the client's. */
  readonly awaitsClient: boolean;
  readonly activeAt: number;
  close(): void;
}

/** An IPv4 address, or the /64 of an IPv6 one, since a single host may use all of that. */
type Prefix = number | string;
type Pool = Shares<Prefix, Occupant>;

export class Connections {
  readonly #seats = new Map<Occupant, { pool: Pool; prefix: Prefix }>();
  readonly #insiders: Pool = new Shares();
  readonly #outsiders: Pool = new Shares();
  /** Counted apart: each may turn out to be an outsider's, so it must not displace an insider's. */
  readonly #unnamed: Pool = new Shares();

  constructor(private readonly context: ListenerContext) {}

  /** Counts it as this client's from now on. Returns false if there is no room for it. */
  add(occupant: Occupant, client: Address): boolean {
    this.delete(occupant);
    const pool = this.context.pipeline.admits(client) ? this.#insiders : this.#outsiders;
    const full = this.#insiders.size + this.#outsiders.size >= this.context.connectionLimit;
    const yielding = this.#outsiders.size > 0 ? this.#outsiders : pool;
    return this.#seat(occupant, prefixOf(client), pool, full ? yielding : undefined);
  }

  /** The same, for as long as a proxy has not said whose it is. */
  addUnnamed(occupant: Occupant, proxy: Address): boolean {
    const pool = this.#unnamed;
    const full = pool.size >= Math.min(MAX_UNNAMED, this.context.connectionLimit);
    return this.#seat(occupant, prefixOf(proxy), pool, full ? pool : undefined);
  }

  delete(occupant: Occupant): void {
    const seat = this.#seats.get(occupant);
    this.#seats.delete(occupant);
    seat?.pool.delete(seat.prefix, occupant);
  }

  /** Closes those whose clients have been too slow to shake hands, to ask, to finish asking, or to read. */
  closeIdle(): void {
    const idleSince = this.context.clock.now() - this.context.config.tcp_idle_timeout * 1000;
    for (const occupant of this.#seats.keys()) {
      if (occupant.awaitsClient && occupant.activeAt < idleSince) this.#close(occupant);
    }
  }

  #seat(occupant: Occupant, prefix: Prefix, pool: Pool, yielding: Pool | undefined): boolean {
    if (yielding !== undefined) {
      // Slow queries must not shield a hoard, but among equals a reply that is owed comes first.
      const evenIfBusy = yielding !== pool || pool.most > pool.heldBy(prefix) + 1;
      const displaced = idlestOfLargest(yielding, prefix);
      if (displaced === undefined || !(displaced.awaitsClient || evenIfBusy)) return false;
      this.#close(displaced);
    }
    this.#seats.set(occupant, { pool, prefix });
    pool.add(prefix, occupant);
    return true;
  }

  #close(occupant: Occupant): void {
    this.delete(occupant);
    occupant.close();
  }
}

function prefixOf(client: Address): Prefix {
  return isIPv4(client) ? client[3] : `${client[0]}:${client[1]}`;
}

function idlestOfLargest(pool: Pool, newcomer: Prefix): Occupant | undefined {
  let idlest = pool.nextOfLargest(newcomer);
  for (let seen = 1; seen < CANDIDATES; seen++) {
    const candidate = pool.nextOfLargest(newcomer);
    if (candidate?.awaitsClient && (!idlest?.awaitsClient || candidate.activeAt < idlest.activeAt)) idlest = candidate;
  }
  return idlest;
}
