/** A query on pooled connections. A `Call` is one sending of it, on one connection. */
import { isTruncated } from "../../wire/header.ts";
import { isReplyTo } from "../../wire/records.ts";
import type { Exchange, Pending } from "../transport.ts";
import type { PooledTransport } from "./pooled-transport.ts";
import type { PooledConnection } from "./pooled-connection.ts";

/** How often a query may be sent in all, when connections that worked keep closing or blocking under it. */
export const MAX_SENDS = 8;
/** The limit when the server refuses the query unread. */
const MAX_REFUSED_SENDS = 3;

/** A query may be waiting on several connections at once. The first reply wins. */
export class PendingQuery implements Pending {
  /** The newest call. Each links to the one before it. */
  last: Call | undefined = undefined;
  sends = 0;
  isRepeated = false;
  isOver = false;

  constructor(
    readonly pool: PooledTransport,
    readonly exchange: Exchange,
  ) {}

  get isWaiting(): boolean {
    let call = this.last;
    while (call?.isWaiting === false) call = call.previous;
    return call !== undefined;
  }

  repeat(): void {
    if (this.last?.isWaiting && !this.isOver) this.pool.repeat(this.last);
  }

  cancel(): void {
    this.isOver = true;
    for (let call = this.last; call !== undefined; call = call.previous)
      if (call.isWaiting) call.connection.giveUpOn(call);
  }

  end(outcome: Uint8Array | Error): void {
    if (this.isOver) return;
    this.isOver = true;
    for (let call = this.last; call !== undefined; call = call.previous) call.withdraw();
    if (outcome instanceof Error) this.exchange.fail(outcome);
    else this.exchange.succeed(outcome);
  }
}

/** A query on one connection, which reports here how it ends. Only the first report counts. */
export class Call {
  readonly query: Uint8Array;
  readonly previous: Call | undefined;
  isWaiting = true;
  /** Set by `PooledConnection`. The tag is random, so that it can serve as a message ID. */
  tag = 0;
  serial = 0;
  sentAt = 0;
  /** Set by `ProtocolConnection`, if it can cancel the query. */
  stop: (() => void) | undefined = undefined;

  constructor(
    readonly pending: PendingQuery,
    readonly connection: PooledConnection,
  ) {
    this.query = pending.exchange.query;
    this.previous = pending.last;
  }

  /** The server has replied on a stream that is this query's alone. */
  accept(reply: Uint8Array): void {
    this.settle(errorIn(reply, this.query) ?? reply);
  }

  /** Whatever the server has replied, it shows that the connection works. */
  settle(outcome: Uint8Array | Error): void {
    if (this.markReplied()) this.pending.end(outcome);
  }

  fail(error: unknown): void {
    if (!this.isWaiting) return;
    this.connection.suspect();
    this.withdraw();
    if (!this.pending.isWaiting) this.pending.end(error instanceof Error ? error : new Error(String(error)));
  }

  /** The server did not read the query, or closed the connection under it (RFC 7766 §6.2.4). */
  retry(error: unknown): void {
    const { pending, connection } = this;
    const maxSends = connection.hasReplied && !connection.isUsable ? MAX_SENDS : MAX_REFUSED_SENDS;
    if (!this.isWaiting || pending.sends >= maxSends) return this.fail(error);
    this.withdraw();
    if (pending.last === this || !pending.isWaiting) pending.pool.dispatch(pending);
  }

  withdraw(): void {
    if (!this.isWaiting) return;
    this.isWaiting = false;
    this.stop?.();
    this.connection.remove(this);
  }

  /** False if the call had already ended. */
  protected markReplied(): boolean {
    if (!this.isWaiting) return false;
    this.isWaiting = false;
    this.connection.replied(this);
    return true;
  }
}

export function errorIn(reply: Uint8Array, query: Uint8Array): Error | undefined {
  if (!isReplyTo(query, reply)) return new Error("the reply does not match the query");
  return isTruncated(reply) ? new Error("the reply is truncated") : undefined;
}
