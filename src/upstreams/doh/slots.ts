/** `fetch` runs 256 requests in a process and queues the rest, where a silent server would hold up all others. */
import type { Call } from "../net/call.ts";

const FETCH_SLOTS = 256;
/** Set aside while any server may use HTTP/3, which has no other client to turn to. */
const HTTP3_SLOTS = 96;

const http3Servers = new Set<Http3Slots>();

/** How many HTTP/2 requests a thread may have in `fetch`. */
export function http2Slots(workers: number): number {
  return Math.floor((FETCH_SLOTS - (http3Servers.size > 0 ? HTTP3_SLOTS : 0)) / workers);
}

/** This thread's HTTP/3 requests, to all servers. */
let takenByAll = 0;
/** The servers that have requests waiting, in the order of their turns. */
const serversWaiting = new Set<Http3Slots>();

/** The `fetch` slots of one HTTP/3 server: no more than half of the thread's. */
export class Http3Slots {
  readonly #threadSlots: number;
  /** Bounded by `PooledTransport`, which limits its calls. */
  readonly #waiting = new Set<() => Promise<void>>();
  #taken = 0;

  constructor(workers: number) {
    this.#threadSlots = Math.max(2, Math.floor(HTTP3_SLOTS / workers));
    http3Servers.add(this);
  }

  close(): void {
    http3Servers.delete(this);
  }

  get hasRoom(): boolean {
    return takenByAll < this.#threadSlots && 2 * this.#taken < this.#threadSlots;
  }

  /** Runs `request`, which must not reject, once there is room, unless the call has ended by then. */
  run(call: Call, request: () => Promise<void>): void {
    if (this.hasRoom) return void this.#occupy(request);
    this.#waiting.add(request);
    serversWaiting.add(this);
    call.stop = () => this.#waiting.delete(request);
  }

  async #occupy(request: () => Promise<void>): Promise<void> {
    takenByAll++;
    this.#taken++;
    await request();
    takenByAll--;
    this.#taken--;
    for (const server of serversWaiting) if (server.hasRoom) server.#takeTurn();
  }

  #takeTurn(): void {
    const [request] = this.#waiting;
    serversWaiting.delete(this);
    if (!this.#waiting.delete(request)) return;
    serversWaiting.add(this);
    void this.#occupy(request);
  }
}
