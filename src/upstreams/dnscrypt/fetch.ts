/** The query for a server's certificates, which is the only one that DNSCrypt sends in the clear. */
import { setTimeout as sleep } from "node:timers/promises";
import { encodeQuery, padQuery } from "../../wire/edns.ts";
import { Flag } from "../../wire/header.ts";
import { nameFromText } from "../../wire/name.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import { EmptyReply, PATIENCE } from "../net/exchange.ts";
import { PlainTransport } from "../plain.ts";
import type { DnsCryptTarget, PlainTarget } from "../server.ts";
import type { TransportContext } from "../transport.ts";
import { type Certificate, readCertificates } from "./certificate.ts";
import { loadSodium, type Sodium } from "./sodium.ts";

/** A server truncates a reply that is larger than the query. This holds seven certificates, and is not fragmented. */
const UDP_QUERY_BYTES = 1152;
const MAX_UDP_HEAD_START_MS = 500;

export interface Offer {
  sodium: Sodium;
  /** Verified, but for their dates. There is at least one. */
  certificates: Certificate[];
  protocol: PlainTarget["protocol"];
}

/** Asks over UDP, and over TCP too once UDP has failed or is late. The first good reply wins. */
export async function fetchCertificates(
  { endpoint, providerName, providerKey }: DnsCryptTarget,
  context: TransportContext<"timeout" | "force_tcp">,
  closing: AbortSignal,
): Promise<Offer> {
  const { timeout, force_tcp } = context.settings;
  const sodium = await loadSodium();
  const question = { name: nameFromText(providerName), type: RecordType.TXT, class: RecordClass.IN };
  const query = encodeQuery(question, Flag.RecursionDesired);
  const deadline = performance.now() + timeout;
  const finished = new AbortController();
  const signal = AbortSignal.any([closing, finished.signal]);

  const ask = async (protocol: Offer["protocol"]): Promise<Offer> => {
    signal.throwIfAborted();
    const transport = new PlainTransport({ protocol, endpoint }, context);
    signal.addEventListener("abort", () => transport.close());
    const message = protocol === "udp" ? padQuery(query, UDP_QUERY_BYTES) : query;
    const reply = await transport.exchange(message, deadline - performance.now());
    const certificates = readCertificates(sodium, reply, providerKey);
    if (certificates.length === 0) throw new Error("the server offers none that is signed by the stamp's key");
    return { sodium, certificates, protocol };
  };

  /** dnsdist 1.7 takes encrypted queries over TCP, but answers this one there with an empty message. */
  const askOverUdpIfEmpty = (error: unknown): Promise<Offer> => {
    if (!(error instanceof EmptyReply)) throw error;
    context.log.notice(`${context.name}: gives no certificate over TCP, so it is asked over UDP despite force_tcp`);
    return ask("udp");
  };

  try {
    if (force_tcp) return await ask("tcp").catch(askOverUdpIfEmpty);
    const overUdp = ask("udp");
    const headStart = sleep(Math.min(PATIENCE * timeout, MAX_UDP_HEAD_START_MS), undefined, { signal });
    const overTcp = Promise.race([overUdp, headStart]).then(
      (offer) => offer ?? ask("tcp"),
      () => ask("tcp"),
    );
    return await Promise.any([overUdp, overTcp]).catch(() => overUdp);
  } finally {
    finished.abort();
  }
}
