/** The query for a server's certificates, which is the only one that DNSCrypt sends in the clear. */
import { setTimeout as sleep } from "node:timers/promises";
import { copyOf, writeU16 } from "../../wire/bytes.ts";
import { padQuery, recursiveQuery } from "../../wire/edns.ts";
import { Header, isTruncated } from "../../wire/header.ts";
import { nameFromText } from "../../wire/name.ts";
import { isReplyTo } from "../../wire/records.ts";
import { RecordType } from "../../wire/types.ts";
import { OVERDUE_SHARE } from "../net/overdue.ts";
import { UdpPool } from "../net/udp-pool.ts";
import { UdpExchange } from "../net/udp-socket.ts";
import type { TransportContext } from "../transport.ts";
import { type DnsCryptCertificate, readCertificates } from "./certificate.ts";
import { Path } from "./path.ts";
import { Construction, loadSodium, type Sodium } from "./sodium.ts";
import { stagger } from "../net/stagger.ts";

/** A server truncates a reply that is larger than the query. This holds seven classic certificates, unfragmented. */
const SMALL_QUERY_BYTES = 1152;
/** This holds two post-quantum certificates as well. */
const LARGE_QUERY_BYTES = 3200;
const MAX_HEAD_START_MS = 500;

export type FetchSettings = "timeout" | "force_tcp" | "pqdnscrypt" | "anonymized_dns";

export interface FetchedCertificates {
  sodium: Sodium;
  /** Verified, but for their dates. There is at least one. */
  certificates: DnsCryptCertificate[];
  path: Path;
  protocol: "udp" | "tcp";
}

/** Asks along each of one server's `paths` in turn, as the one before fails or is late. The first good reply wins. */
export async function fetchCertificates(
  paths: Path[],
  context: TransportContext<FetchSettings>,
  closing: AbortSignal,
): Promise<FetchedCertificates> {
  const finished = new AbortController();
  const timer = setTimeout(() => finished.abort(new Error("timed out")), context.settings.timeout);
  try {
    return await new Fetch(await loadSodium(), context, AbortSignal.any([closing, finished.signal])).run(paths);
  } finally {
    clearTimeout(timer);
    finished.abort();
  }
}

class EmptyReply extends Error {}

class Fetch {
  readonly #headStartMs: number;
  /** The certificates of a truncated reply. They are used only if the whole set does not arrive soon. */
  readonly #partial = Promise.withResolvers<FetchedCertificates>();
  #lastResort: FetchedCertificates | undefined;

  constructor(
    private readonly sodium: Sodium,
    private readonly context: TransportContext<FetchSettings>,
    private readonly signal: AbortSignal,
  ) {
    this.#headStartMs = Math.min(OVERDUE_SHARE * context.settings.timeout, MAX_HEAD_START_MS);
  }

  async run(paths: Path[]): Promise<FetchedCertificates> {
    const { timeout, anonymized_dns } = this.context.settings;
    const eachPath = paths.map((path) => () => this.#askAlong(path));
    const attempts = [() => stagger(eachPath, this.#headStartMs / 2, this.signal)];
    if (paths[0].isRelayed && anonymized_dns.direct_cert_fallback) attempts.push(() => this.#askAroundRelay(paths[0]));
    try {
      return await Promise.race([stagger(attempts, OVERDUE_SHARE * timeout, this.signal), this.#partial.promise]);
    } catch (error) {
      if (this.#lastResort === undefined) throw error;
      return this.#lastResort;
    }
  }

  #askAroundRelay({ target }: Path): Promise<FetchedCertificates> {
    const { name, log, settings, clock } = this.context;
    if (this.#lastResort !== undefined) return this.#partial.promise;
    log.warn(`${name}: no relay gives its certificate, so it is asked directly (direct_cert_fallback)`);
    return this.#askAlong(new Path(target, undefined, settings.force_tcp, clock));
  }

  /** Tries a large UDP query, which is fragmented, then a small one, and then TCP. */
  #askAlong(path: Path): Promise<FetchedCertificates> {
    const { fragmentsBlocked } = path.target;
    const relayedBytes = fragmentsBlocked ? SMALL_QUERY_BYTES : LARGE_QUERY_BYTES;
    const overTcp = (): Promise<FetchedCertificates> =>
      this.#ask(path, "tcp", path.isRelayed ? relayedBytes : undefined);
    const sizes =
      this.context.settings.pqdnscrypt && !fragmentsBlocked
        ? [LARGE_QUERY_BYTES, SMALL_QUERY_BYTES]
        : [SMALL_QUERY_BYTES];
    const overUdp = sizes.map((bytes) => () => this.#ask(path, "udp", bytes));
    const headStartMs = this.#headStartMs / sizes.length;
    if (!path.tcpOnly) return stagger([...overUdp, overTcp], headStartMs, this.signal);
    return overTcp().catch((error: unknown) => {
      // dnsdist 1.7 takes encrypted queries over TCP, but answers this one there with an empty message.
      if (!(error instanceof EmptyReply) || path.isRelayed || path.target.proxy !== undefined) throw error;
      const { name, log } = this.context;
      log.notice(`${name}: gives no certificate over TCP, so it is asked over UDP despite force_tcp`);
      return stagger(overUdp, headStartMs, this.signal);
    });
  }

  async #ask(
    path: Path,
    protocol: FetchedCertificates["protocol"],
    bytes: number | undefined,
  ): Promise<FetchedCertificates> {
    const { providerName, providerKey, fragmentsBlocked } = path.target;
    const query = recursiveQuery(nameFromText(providerName), RecordType.TXT);
    const padded = bytes === undefined ? query : padQuery(query, bytes);
    const reply = await (protocol === "udp" ? this.#overUdp(path, padded) : this.#overTcp(path, padded));
    // Most post-quantum queries need fragments or TCP, and a relay has no TCP towards the server.
    const postQuantum = this.context.settings.pqdnscrypt && !(path.target.relays?.length && fragmentsBlocked);
    const signed = readCertificates(this.sodium, reply, providerKey);
    const certificates = signed.filter(({ construction }) => postQuantum || construction !== Construction.XWing);
    const fetched = { sodium: this.sodium, certificates, path, protocol };
    if (isTruncated(reply)) {
      if (certificates.length > 0) this.#keepPartial(fetched);
      throw new Error("the reply was truncated, and no other way brought all of it");
    }
    if (certificates.length > 0) return fetched;
    if (signed.length > 0)
      throw new Error("the server offers only post-quantum ones; see pqdnscrypt and fragments_blocked");
    throw new Error("the server offers none that is signed by the stamp's key");
  }

  #keepPartial(fetched: FetchedCertificates): void {
    this.#lastResort = fetched;
    const settle = (): void => this.#partial.resolve(fetched);
    sleep(this.#headStartMs, undefined, { signal: this.signal }).then(settle, settle);
  }

  #overUdp(path: Path, query: Uint8Array): Promise<Uint8Array> {
    this.signal.throwIfAborted();
    const exchange = new ClearExchange(path, query);
    const pool = new UdpPool(path.firstHop, Header.Id, this.context.clock);
    this.signal.addEventListener("abort", () => {
      exchange.reply.reject(this.signal.reason);
      pool.close();
    });
    pool.send(exchange);
    return exchange.reply.promise;
  }

  async #overTcp(path: Path, query: Uint8Array): Promise<Uint8Array> {
    const reply = await path.askOverTcp(query, this.signal);
    if (reply.length === 0) throw new EmptyReply("the server sent an empty message");
    if (!isReplyTo(query, reply)) throw new Error("the reply over TCP does not answer the query");
    return reply;
  }
}

/** Its tag is the message ID. */
class ClearExchange extends UdpExchange {
  readonly reply = Promise.withResolvers<Uint8Array>();

  constructor(
    private readonly path: Path,
    private readonly query: Uint8Array,
  ) {
    super();
  }

  encode(datagram: Uint8Array): number {
    writeU16(this.query, Header.Id, this.tag);
    return this.path.writeDatagram(datagram, this.query);
  }

  accept(datagram: Uint8Array): boolean {
    if (!isReplyTo(this.query, datagram)) return false;
    this.reply.resolve(copyOf(datagram));
    return true;
  }

  fail(error: Error): void {
    this.reply.reject(error);
  }
}
