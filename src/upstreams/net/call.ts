/** An exchange on kept connections, and each sending of its query. */
import { isTruncated } from "../../wire/header.ts";
import { isReplyTo } from "../../wire/records.ts";
import type { Exchange, Pending } from "../transport.ts";
import type { KeptTransport } from "./keeper.ts";
import type { Link } from "./link.ts";

/** How often a query may be sent in all, when connections that worked keep closing or blocking under it. */
export const MAX_SENDS = 8;
/** The same, when the server turns it away unread. */
const MAX_REFUSED_SENDS = 3;

/** An exchange may be out on several connections at once. The first reply wins. */
export class Delivery implements Pending {
  /** The newest of its calls, which leads to the others. */
  last: Call | undefined = undefined;
  sends = 0;
  isRepeated = false;
  isOver = false;

  constructor(
    readonly keeper: KeptTransport,
    readonly exchange: Exchange,
  ) {}

  get isOut(): boolean {
    let call = this.last;
    while (call?.isOut === false) call = call.previous;
    return call !== undefined;
  }

  repeat(): void {
    if (this.last?.isOut && !this.isOver) this.keeper.repeat(this.last);
  }

  cancel(): void {
    this.isOver = true;
    for (let call = this.last; call !== undefined; call = call.previous) if (call.isOut) call.link.giveUpOn(call);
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
  isOut = true;
  /** Set by the link. The tag is random, so that it can serve as a message ID. */
  tag = 0;
  serial = 0;
  sentAt = 0;
  /** Set by the connection, if the query can be taken back. */
  stop: (() => void) | undefined = undefined;

  constructor(
    readonly delivery: Delivery,
    readonly link: Link,
  ) {
    this.query = delivery.exchange.query;
    this.previous = delivery.last;
  }

  /** The server has replied on a stream that is this query's alone. */
  accept(reply: Uint8Array): void {
    this.settle(flawIn(reply, this.query) ?? reply);
  }

  /** Whatever the server has replied, it shows that the connection works. */
  settle(outcome: Uint8Array | Error): void {
    if (this.hear()) this.delivery.end(outcome);
  }

  fail(error: unknown): void {
    if (!this.isOut) return;
    this.link.doubt();
    this.withdraw();
    if (!this.delivery.isOut) this.delivery.end(error instanceof Error ? error : new Error(String(error)));
  }

  /** The server did not read the query, or closed the connection under it (RFC 7766 §6.2.4). */
  retry(error: unknown): void {
    const { delivery, link } = this;
    const maxSends = link.isProven && !link.isUsable ? MAX_SENDS : MAX_REFUSED_SENDS;
    if (!this.isOut || delivery.sends >= maxSends) return this.fail(error);
    this.withdraw();
    if (delivery.last === this || !delivery.isOut) delivery.keeper.dispatch(delivery);
  }

  withdraw(): void {
    if (!this.isOut) return;
    this.isOut = false;
    this.stop?.();
    this.link.remove(this);
  }

  /** False if the call had already ended. */
  protected hear(): boolean {
    if (!this.isOut) return false;
    this.isOut = false;
    this.link.heard(this);
    return true;
  }
}

export function flawIn(reply: Uint8Array, query: Uint8Array): Error | undefined {
  if (!isReplyTo(query, reply)) return new Error("the reply does not match the query");
  return isTruncated(reply) ? new Error("the reply is truncated") : undefined;
}
