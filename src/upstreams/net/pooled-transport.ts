/** Keeps the connections to one server, over TCP, TLS, HTTP or QUIC: opens them on demand, and replaces the silent. */
import type { Clock } from "../../system/clock.ts";
import { Deadlines } from "../../system/deadlines.ts";
import { type Exchange, type Pending, Transport } from "../transport.ts";
import { Call, PendingQuery, MAX_SENDS } from "./call.ts";
import { type Connector, PooledConnection } from "./pooled-connection.ts";
import { isProbe, KEEPALIVE_MS, PROBE_AFTER_MS, PROBE_TIMEOUT_MS, ROOT_QUERY } from "./keepalive.ts";

/** For each connector. Repeats stop at half of this, so that they leave room for new queries. */
const MAX_CONNECTIONS = 16;
const MAX_CALLS = 4096;

export abstract class PooledTransport extends Transport {
  readonly deadlines: Deadlines;
  /** Shared by its connections: the round trip, or zero, and which of the host's addresses to dial. */
  roundTripMs = 0;
  addressIndex = 0;
  /** After `idleMs`, a connection is probed if the server was used within `keepAliveMs`, and closed otherwise. */
  protected readonly idleMs: number = PROBE_AFTER_MS;
  protected readonly keepAliveMs: number = KEEPALIVE_MS;
  protected readonly closedMessage: string = "the transport is closed";
  protected calls = 0;
  /** Oldest first. The array is replaced, not changed, since connections open and close during a loop over it. */
  #connections: readonly PooledConnection[] = [];
  #keepAliveUntil = -Infinity;
  #isClosed = false;

  constructor(clock: Clock) {
    super();
    this.deadlines = new Deadlines(clock);
  }

  /** The connector for the next query. */
  protected abstract get connector(): Connector;

  send(exchange: Exchange): Pending {
    const now = this.deadlines.clock.now();
    if (!isProbe(exchange.query)) this.#keepAliveUntil = now + this.keepAliveMs;
    this.#catchUp(now);
    const pending = new PendingQuery(this, exchange);
    this.dispatch(pending, now);
    return pending;
  }

  maintain(): void {
    if (this.#connections.length === 0) return;
    const now = this.deadlines.clock.now();
    this.#catchUp(now);
    for (const connection of this.#connections) {
      connection.maintain(now);
      if (connection.calls.size > 0 || now - connection.repliedAt < this.idleMs) continue;
      const isWanted =
        connection.hasReplied && now < this.#keepAliveUntil && connection === this.#ready(this.connector);
      if (isWanted && !this.refusal(now)) this.exchange(ROOT_QUERY, PROBE_TIMEOUT_MS).catch(() => {});
      else connection.close();
    }
  }

  close(): void {
    this.#isClosed = true;
    for (const connection of this.#connections) connection.lose(new Error(this.closedMessage));
  }

  /** Sends a query, or sends it again. `alone` opens a connection that takes no others until it has answered. */
  dispatch(pending: PendingQuery, now: number = this.deadlines.clock.now(), alone: boolean = false): void {
    if (pending.isOver) return;
    const refusal = this.#isClosed ? new Error(this.closedMessage) : this.refusal(now);
    if (refusal !== undefined) return pending.isWaiting ? undefined : pending.end(refusal);
    const { connector } = this;
    const connection = alone ? this.#open(connector) : (this.#ready(connector) ?? this.#another(connector));
    if (alone) connection.isSilent = true;
    pending.sends++;
    pending.last = this.newCall(pending, connection);
    connection.send(pending.last, now);
  }

  /** A connection does not lose single queries, so a repeat helps only if the whole connection is silent. */
  repeat({ pending, connection }: Call): void {
    const now = this.deadlines.clock.now();
    if (now < connection.dueAt || pending.isRepeated || 2 * this.#connections.length >= MAX_CONNECTIONS) return;
    pending.isRepeated = true;
    this.#catchUp(now);
    // The connection may be alive but blocked by this very query, which must then not block the next one too.
    if (pending.last?.connection === connection) this.dispatch(pending, now, connection.connector.mayAnswerInOrder);
  }

  /**
   * Where the oldest query may be holding up the rest, those are sent again. The newest go first, since the older
   * ones are likelier to be slow too, as a name's other types are.
   */
  onOverdue(connection: PooledConnection): void {
    const { waiting } = connection;
    for (const call of connection.connector.mayAnswerInOrder ? waiting.slice(1).reverse() : []) {
      const { pending } = call;
      const hasWay = this.#connections.length < MAX_CONNECTIONS || this.#ready(connection.connector) !== undefined;
      if (hasWay && call === pending.last && pending.sends < MAX_SENDS) this.dispatch(pending);
    }
    // Servers have the probe's answer cached, so a late one means a dead connection. No caller would repeat it.
    for (const { query, pending } of waiting) if (connection.hasReplied && isProbe(query)) pending.repeat();
  }

  count(connector: Connector, change: number): void {
    this.calls += change;
    connector.count?.(change);
  }

  forget(connection: PooledConnection): void {
    this.#connections = this.#connections.filter((other) => other !== connection);
  }

  /** Why no query may be sent now, if none may. */
  protected refusal(_now: number): Error | undefined {
    return this.calls < MAX_CALLS ? undefined : new Error(`${MAX_CALLS} queries are already waiting`);
  }

  protected newCall(pending: PendingQuery, connection: PooledConnection): Call {
    return new Call(pending, connection);
  }

  protected override timeoutError(timeoutMs: number): Error {
    return new Error(`no reply within ${Math.round(timeoutMs)} ms`);
  }

  /** Runs overdue timers now, since the real timer may be late and does not notice a jump of the clock. */
  #catchUp(now: number): void {
    for (const connection of this.#connections)
      if (!connection.isSilent && now >= connection.dueAt) return this.deadlines.maintain();
  }

  /** The oldest connection that works, so that one which was only slow is used again, and spare ones go idle. */
  #ready(connector: Connector): PooledConnection | undefined {
    for (const connection of this.#connections) {
      if (connection.connector === connector && !connection.isSilent && connection.isUsable && connection.hasRoom)
        return connection;
    }
    return undefined;
  }

  /** A new connection or, at the limit, the one with the fewest calls. */
  #another(connector: Connector): PooledConnection {
    const usable = this.#connections.filter((connection) => connection.connector === connector && connection.isUsable);
    if (usable.length < MAX_CONNECTIONS) return this.#open(connector);
    return usable.reduce((best, connection) => (connection.calls.size <= best.calls.size ? connection : best));
  }

  #open(connector: Connector): PooledConnection {
    const connection = new PooledConnection(this, connector, this.addressIndex);
    this.#connections = [...this.#connections, connection];
    return connection;
  }
}
