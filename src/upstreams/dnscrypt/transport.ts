import type { DnsCryptTarget } from "../server.ts";
import { type Exchange, type Pending, Transport, type TransportContext } from "../transport.ts";
import { Carriers } from "./carriers.ts";
import { Delivery, type Link } from "./delivery.ts";
import { type FetchSettings, fetchCertificates, type Offer } from "./fetch.ts";
import { type KeeperSettings, SessionKeeper } from "./keeper.ts";
import { Padding } from "./padding.ts";

export type DnsCryptSettings = KeeperSettings | FetchSettings;

/** DNSCrypt version 2, with its anonymized and post-quantum forms (draft-denis-dprive-dnscrypt). */
export class DnsCryptTransport extends Transport {
  readonly #link: Link;
  readonly #closing = new AbortController();

  constructor(
    target: DnsCryptTarget,
    private readonly context: TransportContext<DnsCryptSettings>,
  ) {
    super();
    this.#link = {
      keeper: new SessionKeeper(() => this.#fetch(), context),
      carriers: new Carriers(target, context.settings.force_tcp, context.clock),
      padding: new Padding(target.fragmentsBlocked),
      clock: context.clock,
    };
  }

  send(exchange: Exchange): Pending {
    const delivery = new Delivery(exchange, this.#link);
    this.#link.keeper.serve(delivery);
    return delivery;
  }

  maintain(): void {
    this.#link.keeper.maintain();
    this.#link.carriers.maintain();
  }

  close(): void {
    const cause = new Error("the transport was closed");
    this.#closing.abort(cause);
    this.#link.keeper.close(cause);
    this.#link.carriers.close(cause);
  }

  async #fetch(): Promise<Offer> {
    const { carriers, clock } = this.#link;
    const startedAt = clock.now();
    const offer = await fetchCertificates(carriers.pathsToTry(), this.context, this.#closing.signal);
    carriers.prefer(offer.path, offer.protocol, clock.now() - startedAt);
    return offer;
  }
}
