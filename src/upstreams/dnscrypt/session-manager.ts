import { messageOf } from "../../system/errors.ts";
import type { TransportContext } from "../transport.ts";
import { type DnsCryptCertificate, covers, newestFirst, outOfDateError } from "./certificate.ts";
import type { DnsCryptExchange } from "./exchange.ts";
import type { FetchedCertificates } from "./fetch.ts";
import { PostQuantumSession } from "./post-quantum.ts";
import { ClassicSession, type Session } from "./session.ts";
import { Construction } from "./sodium.ts";

const FETCH_INTERVAL_MS = 1000;
/** The pause after a failed refresh, and the shortest one as a certificate nears its end. */
const RETRY_MS = 10_000;
/** A server that has changed its key drops our queries, so a run of failures is the only sign. */
const FAILURES_TO_REFRESH = 3;

export type SessionSettings = "cert_refresh_delay" | "cert_ignore_timestamp" | "dnscrypt_ephemeral_keys";

/** Keeps a session with one server's current certificate. It does nothing until a session is first wanted. */
export class SessionManager {
  readonly #waiters = new Set<DnsCryptExchange>();
  #session: Session | undefined;
  #ignoresDates: boolean;
  #fetches = 0;
  #fetchedAt = -Infinity;
  #refreshAt = Infinity;
  #failures = 0;
  #lastError: Error | undefined;
  #closedBy: Error | undefined;

  constructor(
    private readonly fetch: () => Promise<FetchedCertificates>,
    private readonly context: TransportContext<SessionSettings>,
  ) {
    this.#ignoresDates = context.settings.cert_ignore_timestamp;
  }

  /** Calls the waiter's `start` or its `fail`, perhaps at once. */
  serve(waiter: DnsCryptExchange): void {
    if (this.#closedBy !== undefined) return waiter.fail(this.#closedBy);
    const session = this.#current();
    if (session !== undefined) return this.#start(waiter, session);
    this.#refresh();
    if (this.#fetches > 0) this.#waiters.add(waiter);
    else waiter.fail(this.#lastError ?? new Error("no certificate is valid now"));
  }

  forget(waiter: DnsCryptExchange): void {
    this.#waiters.delete(waiter);
  }

  noteSuccess(): void {
    this.#failures = 0;
  }

  noteFailure(): void {
    this.#session?.noteFailure?.();
    if (++this.#failures >= FAILURES_TO_REFRESH) this.#refresh();
  }

  maintain(): void {
    if (this.#refreshAt !== Infinity && this.context.clock.now() >= this.#refreshAt) this.#refresh();
  }

  close(cause: Error): void {
    this.#closedBy = cause;
    this.#release((waiter) => waiter.fail(cause));
  }

  #current(): Session | undefined {
    if (this.#session === undefined || this.#ignoresDates) return this.#session;
    return covers(this.#session.certificate, this.context.clock.wall()) ? this.#session : undefined;
  }

  #start(waiter: DnsCryptExchange, session: Session): void {
    waiter.start(this.context.settings.dnscrypt_ephemeral_keys ? session.withNewKey() : session);
  }

  /** A fetch that hangs does not hold up the next, so a server that comes back is soon in use. */
  #refresh(): void {
    const now = this.context.clock.now();
    if (this.#closedBy !== undefined || now - this.#fetchedAt < FETCH_INTERVAL_MS) return;
    this.#fetchedAt = now;
    this.#refreshAt = Infinity;
    this.#failures = 0;
    this.#fetches++;
    void this.#fetchAndAdopt();
  }

  async #fetchAndAdopt(): Promise<void> {
    try {
      const session = this.#adopt(await this.fetch().finally(() => this.#fetches--));
      this.#release((waiter) => this.#start(waiter, session));
    } catch (cause) {
      const error = new Error(`cannot get a certificate: ${messageOf(cause)}`);
      this.#noteFailedFetch(error);
      if (this.#fetches === 0) this.#release((waiter) => waiter.fail(error));
    }
  }

  #adopt({ sodium, certificates }: FetchedCertificates): Session {
    const { name, settings, clock, log } = this.context;
    const certificate = this.#choose(certificates);
    if (this.#session === undefined || !Bun.deepEquals(certificate, this.#session.certificate)) {
      this.#session =
        certificate.construction === Construction.XWing
          ? new PostQuantumSession(sodium, certificate, clock)
          : new ClassicSession(sodium, certificate);
      log.info(`${name}: using certificate ${certificate.serial} (${Construction[certificate.construction]})`);
    }
    const halfLifeMs = this.#ignoresDates ? Infinity : (certificate.end * 1000 - clock.wall()) / 2;
    this.#refreshAt = clock.now() + Math.min(settings.cert_refresh_delay * 60_000, Math.max(RETRY_MS, halfLifeMs));
    this.#lastError = undefined;
    return this.#session;
  }

  /** `cert_ignore_timestamp` is for a clock that is not yet set, so it lapses once the clock fits a certificate. */
  #choose(certificates: DnsCryptCertificate[]): DnsCryptCertificate {
    const wall = this.context.clock.wall();
    const ranked = newestFirst(certificates);
    const valid = ranked.find((certificate) => covers(certificate, wall));
    if (valid !== undefined) this.#ignoresDates = false;
    else if (!this.#ignoresDates) throw outOfDateError(ranked[0], wall);
    return valid ?? ranked[0];
  }

  #noteFailedFetch(error: Error): void {
    const { name, clock, log } = this.context;
    if (this.#lastError === undefined && this.#closedBy === undefined) log.warn(`${name}: ${error.message}`);
    this.#lastError = error;
    if (this.#current() !== undefined) this.#refreshAt = clock.now() + RETRY_MS;
  }

  /** The set is copied, since a waiter's callback may send or cancel another query. */
  #release(action: (waiter: DnsCryptExchange) => void): void {
    for (const waiter of Array.from(this.#waiters)) if (this.#waiters.delete(waiter)) action(waiter);
  }
}
