/** One connection from its opening to its end: the calls on it, and what they tell of its health. */
import { Timed } from "../../system/deadlines.ts";
import { IntMap } from "../../system/int-map.ts";
import { randomU16 } from "../../system/random.ts";
import type { Call } from "./call.ts";
import type { KeptTransport } from "./keeper.ts";
import { nextRoundTrip, patienceFor } from "./silence.ts";

/** TCP, TLS and then the query. */
const HANDSHAKE_ROUND_TRIPS = 3;

/** What a protocol does on one connection. */
export interface Connection {
  /** False once it takes no new calls. */
  readonly usable: boolean;
  /** The calls that the server takes at once, if it has said. */
  readonly width?: number;
  send(call: Call): void;
}

/** One way of connecting to a server. */
export interface Carrier {
  /** The calls that a connection takes at once. Further ones take another connection. */
  readonly width: number;
  /** Whether a server may answer in order, so that a slow query holds up those behind it. */
  readonly mayBlock?: boolean;
  /** Everything that it opens must end when `link.closed` is aborted. */
  open(link: Link, timeoutMs: number): Connection | Promise<Connection>;
  /** Hears of each call that comes or goes. */
  count?(change: number): void;
}

/** It falls due when a reply is overdue, and nothing has arrived since that query was sent. */
export class Link extends Timed {
  readonly calls = new IntMap<Call>();
  /** Whether it has ever delivered a reply. */
  isProven = false;
  /** A silent link gets no new calls, and closes with its last one, unless a reply comes first. */
  isSilent = false;
  heardAt: number;
  readonly #closer = new AbortController();
  #isClosed = false;
  #connection: Connection | undefined;
  #dialMs = 0;
  #sent = 0;
  /** The first call, once its caller has left. */
  #abandoned: Call | undefined;

  /** `turn` says which of the host's addresses to dial. */
  constructor(
    private readonly keeper: KeptTransport,
    readonly carrier: Carrier,
    readonly turn: number,
  ) {
    super();
    this.heardAt = keeper.deadlines.clock.now();
  }

  get closed(): AbortSignal {
    return this.#closer.signal;
  }

  get isUsable(): boolean {
    return !this.#isClosed && this.#connection?.usable !== false;
  }

  get hasRoom(): boolean {
    return this.calls.size < Math.min(this.carrier.width, this.#connection?.width ?? Infinity);
  }

  /** In the order of their sending. */
  get waiting(): Call[] {
    const calls = this.calls.entries().map(([, call]) => call);
    return calls.sort((a, b) => a.serial - b.serial);
  }

  send(call: Call, now: number): void {
    do call.tag = randomU16();
    while (this.calls.get(call.tag) !== undefined);
    call.serial = this.#sent++;
    call.sentAt = now;
    this.calls.set(call.tag, call);
    this.keeper.count(this.carrier, 1);
    this.#expect(call, now);
    if (this.#connection !== undefined) this.start(call);
    else if (call.serial === 0) void this.#open(call.delivery.exchange.timeoutMs);
  }

  /** Hands a call to the connection, unless it has ended while it waited. */
  start(call: Call): void {
    try {
      if (call.isOut) this.#connection?.send(call);
    } catch (error) {
      call.fail(error);
    }
  }

  /** A connection that can tell says when its handshake is over. From then on, silence is judged sooner. */
  connected(): void {
    const now = this.keeper.deadlines.clock.now();
    this.#dialMs = Math.max(1, now - this.heardAt);
    this.#stopExpecting();
    for (const call of this.waiting) this.#expect(call, now);
  }

  heard(call: Call): void {
    const { keeper } = this;
    const now = (this.heardAt = keeper.deadlines.clock.now());
    keeper.roundTripMs = nextRoundTrip(keeper.roundTripMs, Math.max(1, now - call.sentAt));
    keeper.turn = this.turn;
    this.isProven = true;
    this.isSilent = false;
    this.#stopExpecting();
    if (this.carrier.mayBlock && this.calls.size > 1) this.#expect(call, now);
    this.remove(call);
  }

  remove(call: Call): void {
    this.calls.delete(call.tag);
    this.keeper.count(this.carrier, -1);
    this.#closeIfDone();
  }

  /** Something has failed. If nothing has worked yet, the next connection goes to the host's next address. */
  doubt(): void {
    if (this.isProven) return;
    this.isSilent = true;
    this.keeper.turn = this.turn + 1;
  }

  /** A handshake may outlast a timeout. It goes on for the sake of later queries, or a far server would never be reached. */
  giveUpOn(call: Call): void {
    this.doubt();
    if (!this.isProven && call.serial === 0) this.#abandoned = call;
    else call.withdraw();
  }

  maintain(now: number): void {
    const call = this.#abandoned;
    if (call && now - call.sentAt >= HANDSHAKE_ROUND_TRIPS * call.delivery.exchange.timeoutMs) call.withdraw();
    this.#closeIfDone();
  }

  onDue(): void {
    this.doubt();
    this.isSilent = true;
    this.keeper.onSilence(this);
    this.#closeIfDone();
  }

  /** The connection has ended by itself. */
  lose(error: unknown): void {
    this.close();
    for (const call of this.waiting) {
      if (this.isProven) call.retry(error);
      else call.fail(error);
    }
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#stopExpecting();
    this.keeper.forget(this);
    this.#closer.abort();
  }

  async #open(timeoutMs: number): Promise<void> {
    try {
      const opening = this.carrier.open(this, timeoutMs);
      this.#connection = opening instanceof Promise ? await opening : opening;
      for (const call of this.waiting) this.start(call);
    } catch (error) {
      this.lose(error);
    }
  }

  #expect({ delivery: { exchange } }: Call, now: number): void {
    const { roundTripMs, deadlines } = this.keeper;
    const { timeoutMs } = exchange;
    const patienceMs =
      this.isProven || this.#dialMs > 0
        ? patienceFor(roundTripMs || this.#dialMs, timeoutMs)
        : Math.max(patienceFor(0, timeoutMs), patienceFor(HANDSHAKE_ROUND_TRIPS * roundTripMs, timeoutMs));
    if (now + patienceMs < this.dueAt) deadlines.set(this, now + patienceMs);
  }

  #stopExpecting(): void {
    this.keeper.deadlines.clear(this);
    this.dueAt = Infinity;
  }

  #closeIfDone(): void {
    if (this.calls.size === 0 && (this.isSilent || !this.isUsable)) this.close();
  }
}
