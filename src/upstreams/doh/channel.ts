/** Keeps one good connection to a server: opens it on demand, and replaces it when it stalls or ends. */
import type { Clock } from "../../system/clock.ts";
import { PROBE_AFTER_MS } from "../net/warmth.ts";
import type { Connection, HttpRequest, HttpResponse } from "./http.ts";
import { Link } from "./link.ts";

/** `turn` goes up whenever the address that it gave has failed. */
export type Dialler = (turn: number, timeoutMs: number, closed: AbortSignal) => Promise<Connection>;

export class Channel {
  #current: Link | undefined;
  #links: Link[] = [];
  #turn = 0;

  constructor(
    readonly dial: Dialler,
    readonly clock: Clock,
  ) {}

  send(request: HttpRequest, timeoutMs: number): Promise<HttpResponse> {
    const now = this.clock.now();
    if (this.#current?.isUsable(now) === false) this.#retireCurrent(now);
    this.#current ??= this.#open(timeoutMs);
    return this.#current.send(request, timeoutMs, now);
  }

  /** Lets go of a connection that is dead or not wanted. Returns whether a probe is due, to test or to replace it. */
  maintain(warmUntil: number): boolean {
    const link = this.#current;
    if (link === undefined) return false;
    const now = this.clock.now();
    const quiet = link.idle && now - link.heardAt >= PROBE_AFTER_MS;
    const wanted = link.proven && now < warmUntil;
    const stalled = link.hasStalled(now);
    if (stalled || (quiet && !wanted)) this.#retireCurrent(now);
    return wanted && (stalled || quiet);
  }

  close(): void {
    for (const link of this.#links) link.close();
    this.#current = undefined;
  }

  #open(timeoutMs: number): Link {
    const turn = this.#turn;
    const open = (closed: AbortSignal): Promise<Connection> => this.dial(turn, timeoutMs, closed);
    const link: Link = new Link(open, this.clock, () => this.#reconsider(link, turn));
    this.#links = [...this.#links.filter(({ closed }) => !closed), link];
    return link;
  }

  #retireCurrent(now: number): void {
    if (this.#current?.hasStalled(now)) this.#turn++;
    this.#current?.retire();
    this.#current = undefined;
  }

  /** A link that was only slow beats one that has yet to answer. Otherwise a far server would never get a warm one. */
  #reconsider(link: Link, turn: number): void {
    if (this.#current?.proven || !link.isUsable(this.clock.now())) return;
    this.#current?.retire();
    link.reinstate();
    this.#current = link;
    this.#turn = turn;
  }
}
