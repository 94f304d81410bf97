/** A worker's open TCP and DoT connections, and which is closed when there are too many. */
import { type ClientPrefix, prefixOf } from "../clients/prefix.ts";
import type { Address } from "../wire/address.ts";
import type { AcceptedSocket } from "./accepted-socket.ts";
import { ConnectionQuota, idlest } from "./connection-quota.ts";
import type { ListenerContext } from "./listener.ts";

/** How many connections are looked at to find an idle one. */
const CANDIDATES = 8;
/** Proxies' connections that have yet to name their client. */
const MAX_UNNAMED = 1024;

type Quota = ConnectionQuota<AcceptedSocket>;

export class Connections {
  readonly #insiders: Quota = new ConnectionQuota();
  readonly #outsiders: Quota = new ConnectionQuota();
  /** Counted apart: each may turn out to be an outsider's, so it must not displace an insider's. */
  readonly #unnamed: Quota = new ConnectionQuota();
  readonly #quotas = [this.#insiders, this.#outsiders, this.#unnamed];

  constructor(private readonly context: ListenerContext) {}

  /** Counts it as this client's from now on. Returns false if there is no room for it. */
  add(socket: AcceptedSocket, client: Address): boolean {
    this.delete(socket);
    const quota = this.context.pipeline.admits(client) ? this.#insiders : this.#outsiders;
    const full = this.#insiders.size + this.#outsiders.size >= this.context.connectionLimit;
    const closeFrom = this.#outsiders.size > 0 ? this.#outsiders : quota;
    return this.#add(socket, prefixOf(client), quota, full ? closeFrom : undefined);
  }

  /** The same, for as long as a proxy has not said whose it is. */
  addUnnamed(socket: AcceptedSocket, proxy: Address): boolean {
    const quota = this.#unnamed;
    const full = quota.size >= Math.min(MAX_UNNAMED, this.context.connectionLimit);
    return this.#add(socket, prefixOf(proxy), quota, full ? quota : undefined);
  }

  delete(socket: AcceptedSocket): void {
    for (const quota of this.#quotas) quota.delete(socket);
  }

  /** Closes those whose clients have been too slow to shake hands, to ask, to finish asking, or to read. */
  closeIdle(): void {
    const idleSince = this.context.clock.now() - this.context.config.tcp_idle_timeout * 1000;
    for (const quota of this.#quotas)
      for (const socket of quota.all()) if (socket.awaitsClient && socket.activeAt < idleSince) this.#close(socket);
  }

  #add(socket: AcceptedSocket, prefix: ClientPrefix, quota: Quota, closeFrom: Quota | undefined): boolean {
    if (closeFrom !== undefined) {
      // A connection that is owed a reply is normally spared. But a client with many more connections than the new
      // one's must not keep them all by sending slow queries.
      const evenIfBusy = closeFrom !== quota || quota.most > quota.countOf(prefix) + 1;
      const candidates = Array.from({ length: CANDIDATES }).flatMap(() => closeFrom.nextOfLargest(prefix) ?? []);
      const displaced = idlest(candidates) ?? (evenIfBusy ? candidates.at(0) : undefined);
      if (displaced === undefined) return false;
      this.#close(displaced);
    }
    quota.add(socket, prefix);
    return true;
  }

  #close(socket: AcceptedSocket): void {
    this.delete(socket);
    socket.close();
  }
}
