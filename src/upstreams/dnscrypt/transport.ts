import type { DnsCryptTarget } from "../server.ts";
import type { Transport, TransportContext } from "../transport.ts";
import { Carrier, type Errand } from "./carrier.ts";
import { fetchCertificates, type Offer } from "./fetch.ts";
import { type KeeperSettings, SessionKeeper } from "./keeper.ts";
import type { Session } from "./session.ts";

export type DnsCryptSettings = KeeperSettings | "timeout" | "force_tcp" | "dnscrypt_ephemeral_keys";

/** DNSCrypt version 2 (draft-denis-dprive-dnscrypt). */
export class DnsCryptTransport implements Transport {
  readonly #keeper: SessionKeeper;
  readonly #carrier: Carrier;
  readonly #closing = new AbortController();

  constructor(
    private readonly target: DnsCryptTarget,
    private readonly context: TransportContext<DnsCryptSettings>,
  ) {
    this.#keeper = new SessionKeeper(() => this.#fetch(), context);
    this.#carrier = new Carrier(target, context.clock);
  }

  exchange(query: Uint8Array, timeoutMs: number): Promise<Uint8Array> {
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
    this.#carrier.maintain();
  }

  close(): void {
    this.#keeper.close();
    this.#carrier.close();
    this.#closing.abort();
  }

  async #sendWhenReady(errand: Errand, timeoutMs: number): Promise<void> {
    const session = await this.#keeper.obtain(timeoutMs);
    this.#closing.signal.throwIfAborted();
    this.#send(session, errand);
  }

  #send(kept: Session, errand: Errand): void {
    const { force_tcp, dnscrypt_ephemeral_keys } = this.context.settings;
    const session = dnscrypt_ephemeral_keys ? kept.withNewKey() : kept;
    if (force_tcp) this.#carrier.sendTcp(session, errand);
    else this.#carrier.send(session, errand);
  }

  async #fetch(): Promise<Offer> {
    const offer = await fetchCertificates(this.target, this.context, this.#closing.signal);
    if (offer.protocol === "tcp") this.#carrier.udpSilence.suspect();
    return offer;
  }
}
