/** The NAT64 prefixes: those of the configuration, or else those that a DNS64 server reveals (RFC 7050). */
import { NAT64_PREFIX_BITS } from "../../config/filters.ts";
import type { Answer } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import { messageOf } from "../../system/errors.ts";
import { PlainTransport } from "../../upstreams/plain.ts";
import { addressFromBytes, type Endpoint, formatAddress, formatEndpoint, IPV6_BYTES } from "../../wire/address.ts";
import { type Network, prefixMask } from "../../wire/address.ts";
import { encodeQuery } from "../../wire/edns.ts";
import { Flag } from "../../wire/header.ts";
import { decodeMessage, type ResourceRecord } from "../../wire/message.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import type { PolicyContext } from "../context.ts";
import { embed, IPV4_ONLY, WELL_KNOWN_ADDRESSES } from "./nat64.ts";

const QUESTION = { name: IPV4_ONLY, type: RecordType.AAAA, class: RecordClass.IN };
const MAX_PREFIXES = 8;
const MAX_WAITING = 1024;
const MAX_EXCHANGE_MS = 1000;
const MAX_RETRY_SECONDS = 60;
const MIN_REFRESH_SECONDS = 60;
const MAX_REFRESH_SECONDS = 3600;

export class Nat64Prefixes {
  /** The last that were found. They outlast a failed refresh. */
  #known: Network[];
  #dueAt: number;
  #retrySeconds = 1;
  #search: Promise<void> | undefined;
  #waiting = 0;

  constructor(private readonly context: PolicyContext) {
    this.#known = context.config.dns64.prefix;
    this.#dueAt = this.#known.length > 0 ? Infinity : 0;
  }

  /** Answers a query once there are prefixes, or a search has failed to find any. */
  whenKnown(
    query: Query,
    answer: (query: Query, prefixes: Network[]) => Answer | PromiseLike<Answer>,
  ): Answer | PromiseLike<Answer> {
    const search = query.trace === undefined ? this.#refresh(query.now) : undefined;
    if (search === undefined) return answer(query, this.#known);
    const kept = query.keep();
    return search.then(() => answer(kept, this.#known));
  }

  /** Starts a search if one is due. Returns it if the caller should wait, having no prefix to go on with. */
  #refresh(now: number): Promise<void> | undefined {
    if (this.#search === undefined && now >= this.#dueAt) {
      this.#waiting = 0;
      this.#search = this.#discover().finally(() => (this.#search = undefined));
    }
    if (this.#search === undefined || this.#known.length > 0) return undefined;
    return this.#waiting++ < MAX_WAITING ? this.#search : undefined;
  }

  async #discover(): Promise<void> {
    const { config, clock, log } = this.context;
    for (const endpoint of config.dns64.resolver) {
      try {
        const records = await this.#ask(endpoint);
        this.#adopt(records.flatMap(({ data }) => prefixOf(data) ?? []));
        const ttl = Math.min(MAX_REFRESH_SECONDS, ...records.map((record) => record.ttl));
        this.#dueAt = clock.seconds() + Math.max(MIN_REFRESH_SECONDS, ttl);
        this.#retrySeconds = 1;
        return;
      } catch (error) {
        log.warn(`dns64: no prefix from ${formatEndpoint(endpoint)}: ${messageOf(error)}`);
      }
    }
    this.#dueAt = clock.seconds() + this.#retrySeconds;
    this.#retrySeconds = Math.min(MAX_RETRY_SECONDS, 2 * this.#retrySeconds);
  }

  async #ask(endpoint: Endpoint): Promise<ResourceRecord[]> {
    const { config, clock, log } = this.context;
    const transport = new PlainTransport(
      { protocol: config.force_tcp ? "tcp" : "udp", endpoint },
      { name: "dns64", settings: {}, clock, log, lookup: (host) => Promise.resolve([host]) },
    );
    try {
      const query = encodeQuery(QUESTION, Flag.RecursionDesired);
      const { answers } = decodeMessage(await transport.exchange(query, Math.min(MAX_EXCHANGE_MS, config.timeout)));
      return answers.filter(({ type, data }) => type === RecordType.AAAA && data.length === IPV6_BYTES);
    } finally {
      transport.close();
    }
  }

  #adopt(found: Network[]): void {
    if (found.length === 0) throw new Error("it gives ipv4only.arpa no NAT64 address");
    const unique = new Map(found.map((prefix) => [`${formatAddress(prefix.address)}/${prefix.bits}`, prefix]));
    const kept = new Map([...unique].slice(0, MAX_PREFIXES));
    if (this.#known.length === 0) this.context.log.notice(`dns64: found ${[...kept.keys()].join(", ")}`);
    this.#known = [...kept.values()];
  }
}

/** The suffix must be zero, so only one length fits, even if the prefix itself holds a well-known address. */
function prefixOf(data: Uint8Array): Network | undefined {
  const address = addressFromBytes(data);
  return NAT64_PREFIX_BITS.map((bits) => ({
    address: address.map((value, word) => value & prefixMask(bits, word)),
    bits,
  })).find((prefix) => WELL_KNOWN_ADDRESSES.some((ipv4) => Buffer.compare(embed(prefix, ipv4), data) === 0));
}
