import type { Clock } from "../../system/clock.ts";
import { isTruncated } from "../../wire/header.ts";
import { abortAll, type Channel } from "../net/channel.ts";
import { Silence, TimedOut, Truncated } from "../net/exchange.ts";
import { type Dial, dialTcp, StreamChannel } from "../net/stream-channel.ts";
import { UdpPool } from "../net/udp-pool.ts";
import type { DnsCryptTarget } from "../server.ts";
import { tcpSize, UdpSizeEstimator } from "./padding.ts";
import { SealedExchange } from "./sealed-exchange.ts";
import { ResponseAt, type Session } from "./session.ts";

/** Each carries one query, since servers need not take more. */
const MAX_CONNECTIONS = 512;

/** A query to carry, and who hears how it ends. Only the first `succeed` counts. */
export interface Errand {
  query: Uint8Array;
  deadline: number;
  succeed: (reply: Uint8Array) => void;
  fail: (error: Error) => void;
}

/** Carries encrypted queries to one server, over UDP or TCP. */
export class Carrier {
  readonly udpSilence = new Silence();
  readonly #udp: UdpPool;
  readonly #sizes: UdpSizeEstimator;
  readonly #dial: Dial;
  readonly #connections = new Set<Channel>();
  #closed = false;

  constructor({ endpoint, fragmentsBlocked }: DnsCryptTarget, clock: Clock) {
    this.#udp = new UdpPool(endpoint, ResponseAt.Nonce, clock);
    this.#sizes = new UdpSizeEstimator(fragmentsBlocked);
    this.#dial = dialTcp(endpoint);
  }

  /** Over UDP, and over TCP if UDP truncates the answer, is refused, or seems blocked. */
  send(session: Session, errand: Errand): void {
    if (this.udpSilence.isSuspicious) this.#sendBothWays(session, errand);
    else this.#sendUdp(session, errand, () => this.sendTcp(session, errand));
  }

  sendTcp(session: Session, { query, deadline, succeed, fail }: Errand): void {
    if (this.#connections.size >= MAX_CONNECTIONS) return fail(new Error("too many TCP connections are open"));
    const onReply = (reply: Uint8Array): void => (isTruncated(reply) ? fail(new Truncated()) : succeed(reply));
    const channel = new StreamChannel(this.#dial, ResponseAt.Nonce, this.#connections);
    channel.send(new SealedExchange(session, query, tcpSize(query), deadline, onReply, fail));
    channel.retire();
  }

  maintain(): void {
    this.#udp.maintain();
  }

  close(): void {
    this.#closed = true;
    this.#udp.close();
    abortAll(this.#connections);
  }

  /** Silence may be one lost datagram on a path that blocks TCP. So UDP goes on, and its first reply ends this. */
  #sendBothWays(session: Session, errand: Errand): void {
    let waysLeft = 2;
    const fail = (error: Error): void => {
      if (--waysLeft === 0) errand.fail(error);
    };
    const eitherWay = { ...errand, fail };
    this.#sizes.reset(); // It may be only the large datagrams that are lost.
    this.#sendUdp(session, eitherWay, fail);
    this.sendTcp(session, eitherWay);
  }

  #sendUdp(session: Session, { query, deadline, succeed, fail }: Errand, needTcp: (cause: Error) => void): void {
    const onReply = (reply: Uint8Array): void => {
      this.udpSilence.end();
      if (isTruncated(reply)) {
        this.#sizes.truncated();
        return needTcp(new Error("the answer needs TCP, which failed"));
      }
      this.#sizes.answered(reply);
      succeed(reply);
    };
    const onError = (error: Error): void => (error instanceof TimedOut || this.#closed ? fail(error) : needTcp(error));
    this.udpSilence.expect(deadline);
    this.#udp.send(new SealedExchange(session, query, this.#sizes.sizeFor(query), deadline, onReply, onError));
  }
}
