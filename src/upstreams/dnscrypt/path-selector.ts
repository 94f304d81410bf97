import type { Clock } from "../../system/clock.ts";
import { randomU16 } from "../../system/random.ts";
import type { DnsCryptTarget, Relay } from "../server.ts";
import { Path } from "./path.ts";

/** If a route has more relays, this many are picked at random. */
const MAX_RELAYS = 16;
const RELAYS_PER_FETCH = 4;

/** A path for each of a server's relays, or the direct one if it has none. One stays in use while it answers. */
export class PathSelector {
  current: Path;
  isClosed = false;
  readonly #all: Path[];
  #turn = 0;

  constructor(target: DnsCryptTarget, forceTcp: boolean, clock: Clock) {
    const relays = target.relays?.length ? draw(target.relays) : [undefined];
    this.#all = relays.map((relay) => new Path(target, relay, forceTcp, clock));
    this.current = this.#all[0];
  }

  /** A second relay to ask while the current one is silent. The current one stays, since the server may be at fault. */
  spare(now: number): Path | undefined {
    return this.#all.length > 1 && this.current.replies.isOverdue(now) ? this.#nextSpare() : undefined;
  }

  /** A relay that answers replaces one that is silent. */
  replied(path: Path, sentAt: number, now: number): void {
    path.replies.replied(now - sentAt);
    if (this.current.replies.isOverdue(now)) this.current = path;
  }

  /** For a certificate query: the path in use, and then a few others, which differ from call to call. */
  pathsToTry(): Path[] {
    const spares = Array.from({ length: Math.min(this.#all.length, RELAYS_PER_FETCH) - 1 }, () => this.#nextSpare());
    return [this.current, ...spares];
  }

  /** Switches to the path that brought the certificates, unless it is the direct fallback. */
  prefer(path: Path, protocol: "udp" | "tcp", elapsedMs: number): void {
    if (!this.#all.includes(path)) return;
    this.current = path;
    path.replies.replied(elapsedMs);
    if (protocol === "tcp") path.udpReplies.suspect();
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

  #nextSpare(): Path {
    do this.#turn = (this.#turn + 1) % this.#all.length;
    while (this.#all[this.#turn] === this.current);
    return this.#all[this.#turn];
  }
}

function draw(relays: Relay[]): Relay[] {
  const left = [...relays];
  return relays.slice(0, MAX_RELAYS).flatMap(() => left.splice(randomU16() % left.length, 1));
}
