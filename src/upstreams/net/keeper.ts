/** Keeps the connections to one server, over TCP, TLS, HTTP or QUIC: opens them on demand, and replaces the silent. */
import type { Clock } from "../../system/clock.ts";
import { Deadlines } from "../../system/deadlines.ts";
import { type Exchange, type Pending, Transport } from "../transport.ts";
import { Call, Delivery, MAX_SENDS } from "./call.ts";
import { type Carrier, Link } from "./link.ts";
import { isProbe, KEEP_WARM_MS, PROBE_AFTER_MS, PROBE_TIMEOUT_MS, ROOT_QUERY } from "./warmth.ts";

/** For each carrier. Repeats stop at half of it, so that they leave room for new queries. */
const MAX_LINKS = 16;
const MAX_CALLS = 4096;

export abstract class KeptTransport extends Transport {
  readonly deadlines: Deadlines;
  /** What its links have learnt: the round trip, or zero, and which of the host's addresses to dial. */
  roundTripMs = 0;
  turn = 0;
  /** A link that is quiet for `quietMs` is probed if the server was used within `warmMs`, and closed otherwise. */
  protected readonly quietMs: number = PROBE_AFTER_MS;
  protected readonly warmMs: number = KEEP_WARM_MS;
  protected readonly closedMessage: string = "the transport is closed";
  protected calls = 0;
  /** Oldest first. Replaced rather than changed, since links come and go while it is walked. */
  #links: readonly Link[] = [];
  #warmUntil = -Infinity;
  #isClosed = false;

  constructor(clock: Clock) {
    super();
    this.deadlines = new Deadlines(clock);
  }

  /** How the next query is to travel. */
  protected abstract get carrier(): Carrier;

  send(exchange: Exchange): Pending {
    const now = this.deadlines.clock.now();
    if (!isProbe(exchange.query)) this.#warmUntil = now + this.warmMs;
    this.#catchUp(now);
    const delivery = new Delivery(this, exchange);
    this.dispatch(delivery, now);
    return delivery;
  }

  maintain(): void {
    if (this.#links.length === 0) return;
    const now = this.deadlines.clock.now();
    this.#catchUp(now);
    for (const link of this.#links) {
      link.maintain(now);
      if (link.calls.size > 0 || now - link.heardAt < this.quietMs) continue;
      const isWanted = link.isProven && now < this.#warmUntil && link === this.#ready(this.carrier);
      if (isWanted && !this.refusal(now)) this.exchange(ROOT_QUERY, PROBE_TIMEOUT_MS).catch(() => {});
      else link.close();
    }
  }

  close(): void {
    this.#isClosed = true;
    for (const link of this.#links) link.lose(new Error(this.closedMessage));
  }

  /** Sends a query, for the first time or again. A link that it has `alone` takes no others until it has answered. */
  dispatch(delivery: Delivery, now: number = this.deadlines.clock.now(), alone: boolean = false): void {
    if (delivery.isOver) return;
    const refusal = this.#isClosed ? new Error(this.closedMessage) : this.refusal(now);
    if (refusal !== undefined) return delivery.isOut ? undefined : delivery.end(refusal);
    const { carrier } = this;
    const link = alone ? this.#open(carrier) : (this.#ready(carrier) ?? this.#another(carrier));
    if (alone) link.isSilent = true;
    delivery.sends++;
    delivery.last = this.newCall(delivery, link);
    link.send(delivery.last, now);
  }

  /** A connection loses no single query, so a repeat helps only if all of it is silent. */
  repeat({ delivery, link }: Call): void {
    const now = this.deadlines.clock.now();
    if (now < link.dueAt || delivery.isRepeated || 2 * this.#links.length >= MAX_LINKS) return;
    delivery.isRepeated = true;
    this.#catchUp(now);
    // If the link is not dead, this may be the query that has blocked it.
    if (delivery.last?.link === link) this.dispatch(delivery, now, link.carrier.mayBlock);
  }

  /**
   * Where the oldest query may be holding up the rest, those are sent again. The newest go first, since the older
   * ones are likelier to be slow too, as a name's other types are.
   */
  onSilence(link: Link): void {
    const { waiting } = link;
    for (const call of link.carrier.mayBlock ? waiting.slice(1).reverse() : []) {
      const { delivery } = call;
      const hasWay = this.#links.length < MAX_LINKS || this.#ready(link.carrier) !== undefined;
      if (hasWay && call === delivery.last && delivery.sends < MAX_SENDS) this.dispatch(delivery);
    }
    // A probe is never slow, and nobody else repeats it.
    for (const { query, delivery } of waiting) if (link.isProven && isProbe(query)) delivery.repeat();
  }

  count(carrier: Carrier, change: number): void {
    this.calls += change;
    carrier.count?.(change);
  }

  forget(link: Link): void {
    this.#links = this.#links.filter((other) => other !== link);
  }

  /** Why no query may be sent now, if none may. */
  protected refusal(_now: number): Error | undefined {
    return this.calls < MAX_CALLS ? undefined : new Error(`${MAX_CALLS} queries are already waiting`);
  }

  protected newCall(delivery: Delivery, link: Link): Call {
    return new Call(delivery, link);
  }

  protected override timeoutError(timeoutMs: number): Error {
    return new Error(`no reply within ${Math.round(timeoutMs)} ms`);
  }

  /** The timer may be a moment late, and does not see the clock jump. */
  #catchUp(now: number): void {
    for (const link of this.#links) if (!link.isSilent && now >= link.dueAt) return this.deadlines.maintain();
  }

  /** The oldest link that works, so that one which was only slow is used again, and spare ones fall quiet. */
  #ready(carrier: Carrier): Link | undefined {
    for (const link of this.#links) {
      if (link.carrier === carrier && !link.isSilent && link.isUsable && link.hasRoom) return link;
    }
    return undefined;
  }

  /** A new link, or at the limit the one with the fewest calls. */
  #another(carrier: Carrier): Link {
    const usable = this.#links.filter((link) => link.carrier === carrier && link.isUsable);
    if (usable.length < MAX_LINKS) return this.#open(carrier);
    return usable.reduce((best, link) => (link.calls.size <= best.calls.size ? link : best));
  }

  #open(carrier: Carrier): Link {
    const link = new Link(this, carrier, this.turn);
    this.#links = [...this.#links, link];
    return link;
  }
}
