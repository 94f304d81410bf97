/** One connection from its opening to its end: the calls on it, and what they tell of its health. */
import { Timed } from "../../system/deadlines.ts";
import { IntMap } from "../../system/int-map.ts";
import { randomU16 } from "../../system/random.ts";
import type { Call } from "./call.ts";
import type { PooledTransport } from "./pooled-transport.ts";
import { nextRoundTrip, overdueAfterMs } from "./overdue.ts";

/** TCP, TLS and then the query. */
const HANDSHAKE_ROUND_TRIPS = 3;

/** What a protocol does on one connection. */
export interface ProtocolConnection {
  /** False once it takes no new calls. */
  readonly usable: boolean;
  /** The calls that the server takes at once, if it has said. */
  readonly maxCalls?: number;
  send(call: Call): void;
}

/** One way of connecting to a server. */
export interface Connector {
  /** The calls that a connection takes at once. Further ones take another connection. */
  readonly maxCalls: number;
  /** Whether a server may answer in order, so that a slow query holds up those behind it. */
  readonly mayAnswerInOrder?: boolean;
  /** Everything that it opens must end when `connection.closed` is aborted. */
  open(connection: PooledConnection, timeoutMs: number): ProtocolConnection | Promise<ProtocolConnection>;
  /** Called with 1 or -1 as each call starts or ends. */
  count?(change: number): void;
}

/** Its timer fires when a reply is overdue, and nothing has arrived since that query was sent. */
export class PooledConnection extends Timed {
  readonly calls = new IntMap<Call>();
  hasReplied = false;
  /** A silent connection gets no new calls, and closes with its last one, unless a reply comes first. */
  isSilent = false;
  repliedAt: number;
  readonly #closer = new AbortController();
  #isClosed = false;
  #protocol: ProtocolConnection | undefined;
  #dialMs = 0;
  #sent = 0;
  /** The first call, if it timed out before the connection had ever replied. */
  #abandoned: Call | undefined;

  constructor(
    private readonly pool: PooledTransport,
    readonly connector: Connector,
    readonly addressIndex: number,
  ) {
    super();
    this.repliedAt = pool.deadlines.clock.now();
  }

  get closed(): AbortSignal {
    return this.#closer.signal;
  }

  get isUsable(): boolean {
    return !this.#isClosed && this.#protocol?.usable !== false;
  }

  get hasRoom(): boolean {
    return this.calls.size < Math.min(this.connector.maxCalls, this.#protocol?.maxCalls ?? Infinity);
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
    this.pool.count(this.connector, 1);
    this.#expect(call, now);
    if (this.#protocol !== undefined) this.start(call);
    else if (call.serial === 0) void this.#open(call.pending.exchange.timeoutMs);
  }

  /** Hands a call to the connection, unless it has ended while it waited. */
  start(call: Call): void {
    try {
      if (call.isWaiting) this.#protocol?.send(call);
    } catch (error) {
      call.fail(error);
    }
  }

  /** Called when the handshake is over, by protocols that can tell. From then on, replies are overdue sooner. */
  connected(): void {
    const now = this.pool.deadlines.clock.now();
    this.#dialMs = Math.max(1, now - this.repliedAt);
    this.#stopExpecting();
    for (const call of this.waiting) this.#expect(call, now);
  }

  replied(call: Call): void {
    const { pool } = this;
    const now = (this.repliedAt = pool.deadlines.clock.now());
    pool.roundTripMs = nextRoundTrip(pool.roundTripMs, Math.max(1, now - call.sentAt));
    pool.addressIndex = this.addressIndex;
    this.hasReplied = true;
    this.isSilent = false;
    this.#stopExpecting();
    if (this.connector.mayAnswerInOrder && this.calls.size > 1) this.#expect(call, now);
    this.remove(call);
  }

  remove(call: Call): void {
    this.calls.delete(call.tag);
    this.pool.count(this.connector, -1);
    this.#closeIfDone();
  }

  /** Something has failed. If nothing has worked yet, the next connection goes to the host's next address. */
  suspect(): void {
    if (this.hasReplied) return;
    this.isSilent = true;
    this.pool.addressIndex = this.addressIndex + 1;
  }

  /** A handshake may outlast a timeout. It goes on for the sake of later queries, or a far server would never be reached. */
  giveUpOn(call: Call): void {
    this.suspect();
    if (!this.hasReplied && call.serial === 0) this.#abandoned = call;
    else call.withdraw();
  }

  maintain(now: number): void {
    const call = this.#abandoned;
    if (call && now - call.sentAt >= HANDSHAKE_ROUND_TRIPS * call.pending.exchange.timeoutMs) call.withdraw();
    this.#closeIfDone();
  }

  onDue(): void {
    this.suspect();
    this.isSilent = true;
    this.pool.onOverdue(this);
    this.#closeIfDone();
  }

  /** The connection has ended by itself. */
  lose(error: unknown): void {
    this.close();
    for (const call of this.waiting) {
      if (this.hasReplied) call.retry(error);
      else call.fail(error);
    }
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#stopExpecting();
    this.pool.forget(this);
    this.#closer.abort();
  }

  async #open(timeoutMs: number): Promise<void> {
    try {
      const opening = this.connector.open(this, timeoutMs);
      this.#protocol = opening instanceof Promise ? await opening : opening;
      for (const call of this.waiting) this.start(call);
    } catch (error) {
      this.lose(error);
    }
  }

  #expect({ pending: { exchange } }: Call, now: number): void {
    const { roundTripMs, deadlines } = this.pool;
    const { timeoutMs } = exchange;
    const waitMs =
      this.hasReplied || this.#dialMs > 0
        ? overdueAfterMs(roundTripMs || this.#dialMs, timeoutMs)
        : Math.max(overdueAfterMs(0, timeoutMs), overdueAfterMs(HANDSHAKE_ROUND_TRIPS * roundTripMs, timeoutMs));
    if (now + waitMs < this.dueAt) deadlines.set(this, now + waitMs);
  }

  #stopExpecting(): void {
    this.pool.deadlines.clear(this);
    this.dueAt = Infinity;
  }

  #closeIfDone(): void {
    if (this.calls.size === 0 && (this.isSilent || !this.isUsable)) this.close();
  }
}
