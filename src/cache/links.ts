/** The chain of trust, shared by the workers. It has a store of its own, which goes to no snapshot and not to Redis. */
import type { Flushes } from "../dnssec/flushes.ts";
import type { TrustLink, LinkScope, LinkStore } from "../dnssec/link.ts";
import { Answer, Security, Source } from "../query/answer.ts";
import { Packet } from "../query/packet.ts";
import { Query } from "../query/query.ts";
import type { Clock } from "../system/clock.ts";
import { copyOf, readU16 } from "../wire/bytes.ts";
import { type DnsKey, readKey } from "../wire/dnssec.ts";
import { CLASSIC_UDP_BYTES, encodeQuery, ErrorCode } from "../wire/edns.ts";
import { frame, LENGTH_PREFIX_BYTES } from "../wire/framing.ts";
import { Flag } from "../wire/header.ts";
import { Labels } from "../wire/labels.ts";
import { NameMap } from "../wire/name-map.ts";
import type { Name } from "../wire/name.ts";
import { RecordClass, RecordType } from "../wire/types.ts";
import type { CacheStore } from "./store.ts";

const SECURITY_OF: Record<TrustLink["kind"], Security> = {
  secure: Security.Secure,
  insecure: Security.Insecure,
  bogus: Security.Bogus,
  "no cut": Security.Unchecked,
};
const NO_REASON = { code: ErrorCode.DnssecBogus, text: "" };

const labels = new Labels();

/** An entry's message is the zone's keys, each behind its length. */
export class SharedLinks implements LinkStore {
  readonly #query = new Query("tcp", new Packet(CLASSIC_UDP_BYTES));
  /** By scope, the links that have been read in this second. Entries expire only as a second ends. */
  readonly #recent = new Map<number, NameMap<TrustLink>>();
  #recentAt = 0;

  constructor(
    private readonly store: CacheStore,
    private readonly flushes: Flushes,
    private readonly clock: Clock,
  ) {}

  get(name: Name, scope: LinkScope): TrustLink | undefined {
    const recent = this.#recentIn(scope);
    let link = recent.get(labels.read(name));
    if (link !== undefined) return link;
    link = this.#read(name, scope);
    if (link !== undefined) recent.set(name, link);
    return link;
  }

  #recentIn({ upstreamSet, ignoresDates }: LinkScope): NameMap<TrustLink> {
    const now = this.clock.seconds();
    if (this.flushes.happenedSinceLastCall() || now !== this.#recentAt) this.#recent.clear();
    this.#recentAt = now;
    return this.#recent.getOrInsertComputed(2 * upstreamSet + Number(ignoresDates), () => new NameMap());
  }

  #read(name: Name, scope: LinkScope): TrustLink | undefined {
    const entry = this.store.get(this.#queryFor(name, scope));
    switch (entry?.security) {
      case undefined:
        return undefined;
      case Security.Secure:
        return { kind: "secure", name, keys: keysIn(entry) };
      case Security.Insecure:
        return { kind: "insecure", reason: entry.error };
      case Security.Bogus:
        return { kind: "bogus", reason: entry.error ?? NO_REASON };
      case Security.Unchecked:
        return { kind: "no cut" };
    }
  }

  put(name: Name, scope: LinkScope, link: TrustLink, seconds: number): void {
    const keys = link.kind === "secure" ? link.keys.map(({ data }) => frame(data)) : [];
    const entry = Answer.of(Buffer.concat(keys), Source.Upstream, "reason" in link ? link.reason : undefined);
    entry.security = SECURITY_OF[link.kind];
    const { key, now } = this.#queryFor(name, scope);
    this.store.put(key, entry, seconds, now);
    this.#recent.clear();
  }

  #queryFor(name: Name, { upstreamSet, ignoresDates }: LinkScope): Query {
    const query = this.#query;
    const flags = ignoresDates ? Flag.CheckingDisabled : 0;
    query.packet.fill(encodeQuery({ name, type: RecordType.DS, class: RecordClass.IN }, flags));
    query.parse();
    query.key.upstreamSet = upstreamSet;
    query.now = this.clock.seconds();
    return query;
  }
}

function keysIn({ bytes, length }: Answer): DnsKey[] {
  const keys: DnsKey[] = [];
  for (let at = 0; at < length;) {
    const start = at + LENGTH_PREFIX_BYTES;
    at = start + readU16(bytes, at);
    const key = readKey(copyOf(bytes, start, at));
    if (key !== undefined) keys.push(key);
  }
  return keys;
}
