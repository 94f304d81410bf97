import type { Clock } from "../../system/clock.ts";
import { isTruncated } from "../../wire/header.ts";
import { abortAll, type Channel } from "../net/channel.ts";
import { Silence, TimedOut, Truncated } from "../net/exchange.ts";
import { StreamChannel } from "../net/stream-channel.ts";
import { UdpPool } from "../net/udp-channels.ts";
import { ResponseAt } from "./box.ts";
import { relayedTcpSize, tcpSize, UdpSizeEstimator, UNFRAGMENTED_BYTES } from "./padding.ts";
import type { Path } from "./path.ts";
import { SealedExchange } from "./sealed-exchange.ts";
import type { Session } from "./session.ts";

/** Each carries one query, since servers need not take more. */
const MAX_CONNECTIONS = 512;

/** A query to carry, and who hears how it ends. Only the first `succeed` counts. */
export interface Errand {
  query: Uint8Array;
  deadline: number;
  succeed: (reply: Uint8Array) => void;
  fail: (error: Error) => void;
}

/** The same errand for two ways at once. It fails only when both have. */
export function twoWays(errand: Errand): Errand {
  let waysLeft = 2;
  const fail = (error: Error): void => {
    if (--waysLeft === 0) errand.fail(error);
  };
  return { ...errand, fail };
}

/** Carries encrypted queries along one path, over UDP or TCP. */
export class Carrier {
  readonly udpSilence = new Silence();
  readonly #udp: UdpPool;
  readonly #sizes: UdpSizeEstimator;
  readonly #connections = new Set<Channel>();
  #closed = false;

  constructor(
    readonly path: Path,
    clock: Clock,
  ) {
    this.#udp = new UdpPool(path.firstHop, ResponseAt.Nonce, clock);
    this.#sizes = new UdpSizeEstimator(path.target.fragmentsBlocked);
  }

  /** Over UDP, and over TCP if UDP truncates the answer, is refused, or seems blocked. */
  send(session: Session, errand: Errand): void {
    if (this.path.tcpOnly) this.#sendTcp(session, errand);
    else if (this.udpSilence.isSuspicious) this.#sendBothWays(session, errand);
    else this.#sendUdp(session, errand, () => this.#sendTcp(session, errand));
  }

  maintain(): void {
    this.#udp.maintain();
  }

  close(): void {
    this.#closed = true;
    this.#udp.close();
    abortAll(this.#connections);
  }

  #sendTcp(session: Session, { query, deadline, succeed, fail }: Errand): void {
    if (this.#connections.size >= MAX_CONNECTIONS) return fail(new Error("too many TCP connections are open"));
    const onReply = (reply: Uint8Array): void => (isTruncated(reply) ? fail(new Truncated()) : succeed(reply));
    const channel = new StreamChannel(this.path.dial, ResponseAt.Nonce, this.#connections);
    const sealer = session.sealer(deadline);
    const size = this.path.isRelayed
      ? relayedTcpSize(query, sealer.shape, this.path.target.fragmentsBlocked)
      : tcpSize(query, sealer.shape);
    channel.send(this.path.address(new SealedExchange(sealer, query, size, deadline, onReply, fail)));
    channel.retire();
  }

  /** Silence may be one lost datagram on a path that blocks TCP. So UDP goes on, and its first reply ends this. */
  #sendBothWays(session: Session, errand: Errand): void {
    const eitherWay = twoWays(errand);
    this.#sizes.reset(); // It may be only the large datagrams that are lost.
    this.#sendUdp(session, eitherWay, eitherWay.fail);
    this.#sendTcp(session, eitherWay);
  }

  #sendUdp(session: Session, { query, deadline, succeed, fail }: Errand, needTcp: (cause: Error) => void): void {
    const sealer = session.sealer(deadline);
    const size = this.#sizes.sizeFor(query, sealer.shape);
    if (this.path.target.fragmentsBlocked && size > UNFRAGMENTED_BYTES) {
      return needTcp(new Error("the query needs TCP, which failed"));
    }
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
    this.#udp.send(this.path.address(new SealedExchange(sealer, query, size, deadline, onReply, onError)));
  }
}
