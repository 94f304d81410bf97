import type { DnsCryptTarget } from "../server.ts";
import { type Exchange, type Pending, Transport, type TransportContext } from "../transport.ts";
import { PathSelector } from "./path-selector.ts";
import { DnsCryptExchange, type ServerState } from "./exchange.ts";
import { type FetchSettings, fetchCertificates, type FetchedCertificates } from "./fetch.ts";
import { type SessionSettings, SessionManager } from "./session-manager.ts";
import { Padding } from "./padding.ts";

export type DnsCryptSettings = SessionSettings | FetchSettings;

/** DNSCrypt version 2, with its anonymized and post-quantum forms (draft-denis-dprive-dnscrypt). */
export class DnsCryptTransport extends Transport {
  readonly #server: ServerState;
  readonly #closing = new AbortController();

  constructor(
    target: DnsCryptTarget,
    private readonly context: TransportContext<DnsCryptSettings>,
  ) {
    super();
    this.#server = {
      sessions: new SessionManager(() => this.#fetch(), context),
      paths: new PathSelector(target, context.settings.force_tcp, context.clock),
      padding: new Padding(target.fragmentsBlocked),
      clock: context.clock,
    };
  }

  send(exchange: Exchange): Pending {
    const pending = new DnsCryptExchange(exchange, this.#server);
    this.#server.sessions.serve(pending);
    return pending;
  }

  maintain(): void {
    this.#server.sessions.maintain();
    this.#server.paths.maintain();
  }

  close(): void {
    const cause = new Error("the transport was closed");
    this.#closing.abort(cause);
    this.#server.sessions.close(cause);
    this.#server.paths.close(cause);
  }

  async #fetch(): Promise<FetchedCertificates> {
    const { paths, clock } = this.#server;
    const startedAt = clock.now();
    const fetched = await fetchCertificates(paths.pathsToTry(), this.context, this.#closing.signal);
    paths.prefer(fetched.path, fetched.protocol, clock.now() - startedAt);
    return fetched;
  }
}
