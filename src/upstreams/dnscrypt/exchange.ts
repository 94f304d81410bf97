/** One query to a DNSCrypt server: its attempts over UDP and TCP, and how their outcomes tune later queries. */
import type { Clock } from "../../system/clock.ts";
import { isTruncated } from "../../wire/header.ts";
import type { Exchange, Pending } from "../transport.ts";
import { Attempt, MAX_CONNECTIONS } from "./attempt.ts";
import type { PathSelector } from "./path-selector.ts";
import type { Path } from "./path.ts";
import type { SessionManager } from "./session-manager.ts";
import { LEAST_UDP_BYTES, type Padding, UNFRAGMENTED_BYTES } from "./padding.ts";
import type { Sealer, Session } from "./session.ts";

/** Over UDP and TCP, through all relays together. */
const MAX_ATTEMPTS = 5;
/** Repeats must not use up the one attempt that can fetch a truncated answer. */
const MAX_ATTEMPTS_IF_TRUNCATED = MAX_ATTEMPTS + 1;
/** Repeats of slow queries must leave TCP connections free for truncated answers. */
const MAX_CONNECTIONS_TO_REPEAT = MAX_CONNECTIONS / 2;

/** What all the queries to one server share. */
export interface ServerState {
  readonly sessions: SessionManager;
  readonly paths: PathSelector;
  readonly padding: Padding;
  readonly clock: Clock;
}

export class DnsCryptExchange implements Pending {
  readonly query: Uint8Array;
  readonly #attempts: Attempt[] = [];
  /** Unset while it waits for a certificate, and again once it has ended. */
  #session: Session | undefined = undefined;
  #wasRepeated = false;

  constructor(
    private readonly exchange: Exchange,
    private readonly server: ServerState,
  ) {
    this.query = exchange.query;
  }

  start(session: Session): void {
    const { paths, clock } = this.server;
    const now = clock.now();
    const spare = paths.spare(now);
    this.#session = session;
    this.#sendAlong(paths.current, now);
    if (spare !== undefined) this.#sendAlong(spare, now);
  }

  /**
   * A datagram may have been lost by chance, for being fragmented, or for leaving its answer too little room, and
   * other queries' replies say nothing about which. So this one goes over TCP, and in a roomy datagram besides.
   */
  repeat(): void {
    if (this.#session === undefined) return;
    const { paths, clock } = this.server;
    const { current } = paths;
    const now = clock.now();
    const other = paths.spare(now) ?? current;
    const { tcpOnly, isRelayed } = current;
    // One TCP attempt is enough, except through a relay, which forwards over UDP and so may lose it.
    if ((!this.#wasRepeated || isRelayed) && current.connections.size < MAX_CONNECTIONS_TO_REPEAT)
      this.#sendTcp(tcpOnly ? other : current, now);
    this.#wasRepeated = true;
    if (!tcpOnly) this.#sendUdp(other, UNFRAGMENTED_BYTES, now);
  }

  cancel(): void {
    if (this.#session === undefined) return this.server.sessions.forget(this);
    this.#end();
    this.server.sessions.noteFailure();
  }

  fail(error: Error): void {
    this.cancel();
    this.exchange.fail(error);
  }

  /** `reply` is valid only during this call. */
  onReply(attempt: Attempt, reply: Uint8Array): void {
    const { sessions, paths, padding, clock } = this.server;
    const { path, protocol, sentAt, size } = attempt;
    const first = this.#attempts[0];
    const now = clock.now();
    paths.replied(path, sentAt, now);
    if (protocol === "udp") {
      path.udpReplies.replied(now - sentAt);
      padding.answered(size, reply);
    }
    if (isTruncated(reply)) {
      if (protocol === "tcp") return this.fail(new Error("the answer was truncated even over TCP"));
      if (attempt === first) padding.truncated();
      return this.#turnToTcp(path, new Error("the answer needs TCP, which failed"), MAX_ATTEMPTS_IF_TRUNCATED);
    }
    if (this.#wasRepeated && first.isOpen && first.protocol === "udp") padding.lost(first.size, reply, now);
    this.#end();
    sessions.noteSuccess();
    this.exchange.succeed(reply, path.relayName);
  }

  onError({ path, protocol }: Attempt, error: Error): void {
    if (protocol === "udp") return this.#turnToTcp(path, error);
    if (!this.#attempts.some((each) => each.isOpen && each.path === path)) path.replies.suspect();
    this.#failIfLast(error);
  }

  /** When UDP is overdue, TCP is used too. UDP goes on, since TCP may be blocked and only one datagram lost. */
  #sendAlong(path: Path, now: number): void {
    if (path.tcpOnly) return this.#sendTcp(path, now);
    if (!path.udpReplies.isOverdue(now)) return this.#sendUdp(path, this.server.padding.wanted(now), now);
    this.#sendTcp(path, now);
    this.#sendUdp(path, LEAST_UDP_BYTES, now);
  }

  #sendUdp(path: Path, wanted: number, now: number): void {
    const sealer = this.#sealer(MAX_ATTEMPTS);
    if (sealer === undefined) return;
    const size = this.server.padding.udpSize(wanted, this.query, sealer.shape);
    if (size === undefined) return this.#turnToTcp(path, new Error("the query needs TCP, which failed"));
    path.udpReplies.sent(now, this.exchange.timeoutMs);
    this.#launch(new Attempt(this, path, "udp", sealer, size, now));
  }

  #sendTcp(path: Path, now: number, maxAttempts: number = MAX_ATTEMPTS): void {
    const sealer = this.#sealer(maxAttempts);
    if (sealer === undefined) return;
    const size = this.server.padding.tcpSize(path.isRelayed, this.query, sealer.shape);
    this.#launch(new Attempt(this, path, "tcp", sealer, size, now));
  }

  /** Undefined when nothing more may be sent. */
  #sealer(maxAttempts: number): Sealer | undefined {
    if (this.#attempts.length >= maxAttempts || this.server.paths.isClosed) return undefined;
    return this.#session?.sealer(this.exchange.timeoutMs);
  }

  #launch(attempt: Attempt): void {
    this.#attempts.push(attempt);
    attempt.path.replies.sent(attempt.sentAt, this.exchange.timeoutMs);
    attempt.start();
  }

  #turnToTcp(path: Path, cause: Error, maxAttempts: number = MAX_ATTEMPTS): void {
    if (!this.#attempts.some((each) => each.isOpen && each.protocol === "tcp" && each.path === path))
      this.#sendTcp(path, this.server.clock.now(), maxAttempts);
    this.#failIfLast(cause);
  }

  #failIfLast(error: Error): void {
    if (this.#session !== undefined && !this.#attempts.some(({ isOpen }) => isOpen)) this.fail(error);
  }

  #end(): void {
    this.#session = undefined;
    for (const attempt of this.#attempts) if (attempt.isOpen) attempt.withdraw();
  }
}
