import type { Clock } from "../../system/clock.ts";
import { randomU16 } from "../../system/random.ts";
import type { Endpoint } from "../../wire/address.ts";
import { Silence, TimedOut } from "../net/exchange.ts";
import type { DnsCryptTarget } from "../server.ts";
import { Carrier, type Errand, twoWays } from "./carrier.ts";
import { Path } from "./path.ts";
import type { Session } from "./session.ts";

/** Drawn at random when a route has more. */
const MAX_RELAYS = 16;
const RELAYS_PER_FETCH = 4;

/** A carrier for each of a server's relays, or the direct one if it has none. One is in use while it answers. */
export class Carriers {
  readonly #all: Carrier[];
  readonly #silence = new Silence();
  #current: Carrier;
  #turn = 0;

  constructor(target: DnsCryptTarget, forceTcp: boolean, clock: Clock) {
    const relays = target.relays?.length ? draw(target.relays) : [undefined];
    this.#all = relays.map((relay) => new Carrier(new Path(target, relay, forceTcp), clock));
    this.#current = this.#all[0];
  }

  /** Silence may be the server's doing. So a silent relay is still asked, and is replaced only by one that answers. */
  send(session: Session, errand: Errand): void {
    if (this.#all.length === 1) return this.#current.send(session, errand);
    const carriers = this.#silence.isSuspicious ? [this.#current, this.#nextSpare()] : [this.#current];
    const { succeed, fail } = carriers.length === 1 ? errand : twoWays(errand);
    this.#silence.expect(errand.deadline);
    for (const carrier of carriers) {
      carrier.send(session, {
        ...errand,
        succeed: (reply) => {
          if (carrier === this.#current || this.#silence.isSuspicious) this.#use(carrier);
          succeed(reply);
        },
        fail: (error) => {
          if (carrier === this.#current && !(error instanceof TimedOut)) this.#silence.suspect();
          fail(error);
        },
      });
    }
  }

  /** For a certificate query: the path in use, and then a few others, which differ from call to call. */
  pathsToTry(): Path[] {
    const spares = Array.from({ length: Math.min(this.#all.length, RELAYS_PER_FETCH) - 1 }, () => this.#nextSpare());
    return [this.#current, ...spares].map(({ path }) => path);
  }

  /** Learns from how the certificates came. The direct fallback is no carrier's path, so it is never taken up. */
  prefer(path: Path, protocol: "udp" | "tcp"): void {
    const carrier = this.#all.find((each) => each.path === path);
    if (carrier === undefined) return;
    this.#use(carrier);
    if (protocol === "tcp") carrier.udpSilence.suspect();
  }

  maintain(): void {
    for (const carrier of this.#all) carrier.maintain();
  }

  close(): void {
    for (const carrier of this.#all) carrier.close();
  }

  #use(carrier: Carrier): void {
    this.#current = carrier;
    this.#silence.end();
  }

  #nextSpare(): Carrier {
    do this.#turn = (this.#turn + 1) % this.#all.length;
    while (this.#all[this.#turn] === this.#current);
    return this.#all[this.#turn];
  }
}

function draw(relays: Endpoint[]): Endpoint[] {
  const left = [...relays];
  return relays.slice(0, MAX_RELAYS).flatMap(() => left.splice(randomU16() % left.length, 1));
}
