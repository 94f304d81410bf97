import type { DnsCryptTarget } from "../server.ts";
import { ENDED, type Exchange, type Pending, Transport, type TransportContext } from "../transport.ts";
import type { Errand } from "./carrier.ts";
import { Carriers } from "./carriers.ts";
import { type FetchSettings, fetchCertificates, type Offer } from "./fetch.ts";
import { type KeeperSettings, SessionKeeper } from "./keeper.ts";
import type { Session } from "./session.ts";

export type DnsCryptSettings = KeeperSettings | FetchSettings | "dnscrypt_ephemeral_keys";

/** DNSCrypt version 2, with its anonymized and post-quantum forms (draft-denis-dprive-dnscrypt). */
export class DnsCryptTransport extends Transport {
  readonly #keeper: SessionKeeper;
  readonly #carriers: Carriers;
  readonly #closing = new AbortController();

  constructor(
    target: DnsCryptTarget,
    private readonly context: TransportContext<DnsCryptSettings>,
  ) {
    super();
    this.#keeper = new SessionKeeper(() => this.#fetch(), context);
    this.#carriers = new Carriers(target, context.settings.force_tcp, context.clock);
  }

  send(exchange: Exchange): Pending {
    this.exchange(exchange.query, exchange.timeoutMs).then(
      (reply) => exchange.succeed(reply),
      (error: Error) => exchange.fail(error),
    );
    return ENDED;
  }

  override exchange(query: Uint8Array, timeoutMs: number): Promise<Uint8Array> {
    return new Promise((resolve, reject) => {
      const errand: Errand = {
        query,
        deadline: performance.now() + timeoutMs,
        succeed: (reply) => {
          this.#keeper.noteSuccess();
          resolve(reply);
        },
        fail: (error) => {
          this.#keeper.noteFailure();
          reject(error);
        },
      };
      const session = this.#keeper.current();
      if (session === undefined) this.#sendWhenReady(errand, timeoutMs).catch(reject);
      else this.#send(session, errand);
    });
  }

  maintain(): void {
    this.#keeper.maintain();
    this.#carriers.maintain();
  }

  close(): void {
    this.#keeper.close();
    this.#carriers.close();
    this.#closing.abort();
  }

  async #sendWhenReady(errand: Errand, timeoutMs: number): Promise<void> {
    const session = await this.#keeper.obtain(timeoutMs);
    this.#closing.signal.throwIfAborted();
    this.#send(session, errand);
  }

  #send(kept: Session, errand: Errand): void {
    this.#carriers.send(this.context.settings.dnscrypt_ephemeral_keys ? kept.withNewKey() : kept, errand);
  }

  async #fetch(): Promise<Offer> {
    const offer = await fetchCertificates(this.#carriers.pathsToTry(), this.context, this.#closing.signal);
    this.#carriers.prefer(offer.path, offer.protocol);
    return offer;
  }
}
