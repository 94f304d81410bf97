/**
 * Bun's HTTP server accepts every connection and shows none, so it cannot limit them. This counts them from outside
 * as they arrive, shuts down the excess, and has the kernel hold back new ones while too many are still open.
 */
import type { Log } from "../../observe/log.ts";
import { Descriptors } from "../../system/descriptors.ts";
import { messageOf } from "../../system/errors.ts";
import { descriptorLimit } from "../../system/libc.ts";
import { type Endpoint, sameHost } from "../../wire/address.ts";
import { ConnectionQuota } from "../connection-quota.ts";
import {
  ARRIVAL_SIGNAL,
  holdBackHandshakes,
  setBacklog,
  shutDown,
  signalArrivals,
  type TcpSocket,
  tcpSocketAt,
} from "./tcp-socket.ts";

/** Of the descriptors that the process may open: how many past a limit may be waiting to be closed. */
const MARGIN_SHARE = 1 / 32;
/** How many may wait to be accepted. Fewer would make an ordinary burst repeat its handshakes for many seconds. */
const BACKLOG_SHARE = 1 / 8;
const BACKLOG = { least: 8, most: 512 };
/** About the most that Bun accepts. A count is due before the margin could be used up at this rate. */
const ACCEPTS_PER_MS = 100;
const MAX_DELAY_MS = 250;

/** An HTTP service, and how many connections it may have. */
export interface HttpQuota {
  name: string;
  endpoints: Endpoint[];
  limit: number;
}

interface FoundSocket {
  fd: number;
  socket: TcpSocket;
}

export class HttpConnectionLimiter {
  readonly #descriptors = new Descriptors();
  readonly #margin = Math.ceil(descriptorLimit() * MARGIN_SHARE);
  #due: Timer | undefined;
  #last: { descriptors: number; listeners: FoundSocket[] } = { descriptors: 0, listeners: [] };

  /** `undefined` if there is nothing to count, or no way to. */
  static start(quotas: () => HttpQuota[], log: Log): HttpConnectionLimiter | undefined {
    try {
      return quotas().length === 0 ? undefined : new HttpConnectionLimiter(quotas, log);
    } catch (error) {
      log.warn(`HTTP connections are not limited without /proc: ${messageOf(error)}`);
      return undefined;
    }
  }

  private constructor(
    private readonly quotas: () => HttpQuota[],
    private readonly log: Log,
  ) {
    process.on(ARRIVAL_SIGNAL, this.#countSoon);
  }

  /** Call it once a second too, since a connection may be accepted well after it arrived. */
  count(): void {
    clearTimeout(this.#due);
    this.#due = undefined;
    const open = this.#descriptors.list();
    // In a burst, hundreds more would be accepted while these are looked over.
    if (open.length > this.#last.descriptors + this.#margin)
      this.#actOn(this.#last.listeners, (fd) => holdBackHandshakes(fd, true));
    this.#last = { descriptors: open.length, listeners: [] };
    const found = open.flatMap((fd) => {
      const socket = tcpSocketAt(fd);
      return socket === undefined ? [] : { fd, socket };
    });
    for (const quota of this.quotas()) {
      const own = found.filter(({ socket }) => quota.endpoints.some((endpoint) => covers(endpoint, socket.local)));
      this.#enforce(quota, own);
    }
  }

  close(): void {
    process.off(ARRIVAL_SIGNAL, this.#countSoon);
    clearTimeout(this.#due);
    this.#descriptors.close();
  }

  readonly #countSoon = (): void => {
    this.#due ??= setTimeout(() => this.count(), Math.min(this.#margin / ACCEPTS_PER_MS, MAX_DELAY_MS));
  };

  #enforce({ name, limit }: HttpQuota, found: FoundSocket[]): void {
    const listeners = found.filter(({ socket }) => socket.listening);
    this.#last.listeners.push(...listeners);
    const connections = found.filter(({ socket }) => !socket.listening);
    const isOverMargin = connections.length > limit + this.#margin;
    // Bun accepts all that waits, even once handshakes are held back.
    const room = Math.min(limit + this.#margin - connections.length, descriptorLimit() * BACKLOG_SHARE);
    const backlog = Math.min(Math.max(Math.floor(room / listeners.length), BACKLOG.least), BACKLOG.most);
    this.#actOn(listeners, (fd) => {
      holdBackHandshakes(fd, isOverMargin);
      setBacklog(fd, backlog);
      signalArrivals(fd);
    });
    if (connections.length <= limit) return;
    this.#actOn(excessOf(connections, limit), shutDown);
    this.log.warn(`over ${limit} ${name} connections; closing some`);
    // No arrival will prompt the count that lets clients in again.
    if (isOverMargin) this.#countSoon();
  }

  /** Skips any whose descriptor has since been reused for another socket. */
  #actOn(found: FoundSocket[], act: (fd: number) => void): void {
    for (const { fd, socket } of found) {
      this.#descriptors.withDuplicate(fd, (duplicate) => {
        if (Bun.deepEquals(tcpSocketAt(duplicate), socket)) act(duplicate);
      });
    }
  }
}

function covers({ host, port }: Endpoint, local: Endpoint): boolean {
  return port === local.port && [local.host, "0.0.0.0", "::"].some((each) => sameHost(each, host.split("%")[0]));
}

/** The connections past the limit: those that are closing anyway, then the latest of the clients that have the most. */
function excessOf(connections: FoundSocket[], limit: number): FoundSocket[] {
  const quota = new ConnectionQuota<FoundSocket>();
  const excess: FoundSocket[] = [];
  for (const connection of connections.toReversed()) {
    if (connection.socket.client === undefined) excess.push(connection);
    else quota.add(connection, connection.socket.client);
  }
  for (let next: FoundSocket | undefined; quota.size > limit && (next = quota.nextOfLargest()); quota.delete(next))
    excess.push(next);
  return excess.slice(0, connections.length - limit);
}
