import type { Clock } from "../../system/clock.ts";
import { randomU16 } from "../../system/random.ts";
import { OverdueDetector } from "../net/overdue.ts";
import { UdpPool } from "../net/udp-pool.ts";
import type { DnsCryptTarget, Relay } from "../server.ts";
import { ResponseAt } from "./box.ts";
import { Path } from "./path.ts";

/** Drawn at random when a route has more. */
const MAX_RELAYS = 16;
const RELAYS_PER_FETCH = 4;

/** A path, its sockets, and whether it has been answering: at all, and over UDP. */
export interface Carrier {
  readonly path: Path;
  readonly udp: UdpPool;
  readonly connections: Set<AbortController>;
  readonly replies: OverdueDetector;
  readonly udpReplies: OverdueDetector;
}

/** A carrier for each of a server's relays, or the direct one if it has none. One is in use while it answers. */
export class PathSelector {
  current: Carrier;
  isClosed = false;
  readonly #all: Carrier[];
  #turn = 0;

  constructor(target: DnsCryptTarget, forceTcp: boolean, clock: Clock) {
    const relays = target.relays?.length ? draw(target.relays) : [undefined];
    this.#all = relays.map((relay) => {
      const path = new Path(target, relay, forceTcp);
      const udp = new UdpPool(path.firstHop, ResponseAt.Nonce, clock);
      return { path, udp, connections: new Set(), replies: new OverdueDetector(), udpReplies: new OverdueDetector() };
    });
    this.current = this.#all[0];
  }

  /** Another relay to ask as well, if the one in use is silent. That may be the server's doing, so it stays in use. */
  spare(now: number): Carrier | undefined {
    return this.#all.length > 1 && this.current.replies.isOverdue(now) ? this.#nextSpare() : undefined;
  }

  /** A relay that answers replaces one that is silent. */
  replied(carrier: Carrier, sentAt: number, now: number): void {
    carrier.replies.replied(now - sentAt);
    if (this.current.replies.isOverdue(now)) this.current = carrier;
  }

  /** For a certificate query: the path in use, and then a few others, which differ from call to call. */
  pathsToTry(): Path[] {
    const spares = Array.from({ length: Math.min(this.#all.length, RELAYS_PER_FETCH) - 1 }, () => this.#nextSpare());
    return [this.current, ...spares].map(({ path }) => path);
  }

  /** Learns from how the certificates came. The direct fallback is no carrier's path, so it is never taken up. */
  prefer(path: Path, protocol: "udp" | "tcp", elapsedMs: number): void {
    const carrier = this.#all.find((each) => each.path === path);
    if (carrier === undefined) return;
    this.current = carrier;
    carrier.replies.replied(elapsedMs);
    if (protocol === "tcp") carrier.udpReplies.suspect();
  }

  maintain(): void {
    for (const { udp } of this.#all) udp.maintain();
  }

  close(cause: Error): void {
    this.isClosed = true;
    for (const { udp, connections } of this.#all) {
      udp.close();
      for (const connection of connections) connection.abort(cause);
    }
  }

  #nextSpare(): Carrier {
    do this.#turn = (this.#turn + 1) % this.#all.length;
    while (this.#all[this.#turn] === this.current);
    return this.#all[this.#turn];
  }
}

function draw(relays: Relay[]): Relay[] {
  const left = [...relays];
  return relays.slice(0, MAX_RELAYS).flatMap(() => left.splice(randomU16() % left.length, 1));
}
