/** IPv6 addresses for names that have only IPv4 ones (RFC 6147). */
import { Answer, Security, Source } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import { builtAnswer, emptyAnswer, rewritten, sameError } from "../../query/replies.ts";
import type { Resolver } from "../../query/resolver.ts";
import { filtered } from "../../query/stage.ts";
import { type Deadlines, Timed } from "../../system/deadlines.ts";
import { addressFromBytes, IPV4_BYTES, IPV6_BYTES, type Network } from "../../wire/address.ts";
import { readU32 } from "../../wire/bytes.ts";
import { RecordCursor } from "../../wire/cursor.ts";
import { isDnssecError } from "../../wire/edns.ts";
import { Flag, Rcode, rcodeOf } from "../../wire/header.ts";
import { decodeMessage, type ResourceRecord } from "../../wire/message.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import { NetworkSet } from "../../clients/networks.ts";
import { coveredType } from "../../zones/signed/records.ts";
import { BLOCKED_NODATA, BLOCKED_NXDOMAIN } from "../denials.ts";
import type { Nat64Prefixes } from "./nat64-prefixes.ts";
import { embed, validatesItself, WELL_KNOWN_PREFIX } from "./nat64.ts";
import { networks, PRIVATE_ADDRESSES } from "./private-addresses.ts";

/** §5.1.7: the longest TTL, when no SOA says how long the name goes without an AAAA record. */
const DEFAULT_TTL = 600;
/** The share of `timeout` to wait for the AAAA answer before the A query is sent too. */
const HEAD_START_SHARE = 1 / 3;
/** The networks for documentation are left out, since the RFCs' own examples translate them. */
const RESERVED_ADDRESSES = new NetworkSet(networks("192.0.0.0/24", "198.18.0.0/15", "224.0.0.0/3"));

const records = new RecordCursor();

export interface Dns64Parts {
  prefixes: Nat64Prefixes;
  restart: Resolver;
  deadlines: Deadlines;
  timeoutMs: number;
}

/** The A query for an AAAA one. It is asked when its answer is wanted, or when it falls due. */
class Ipv4Lookup extends Timed {
  #early: Promise<Answer> | undefined = undefined;

  constructor(
    private readonly query: Query,
    private readonly restart: Resolver,
  ) {
    super();
  }

  answer(): Answer | PromiseLike<Answer> {
    return this.#early ?? this.restart.resolve(this.query.about(this.query.key.name, RecordType.A));
  }

  onDue(): void {
    this.#early = Promise.try(() => this.answer());
    // Nobody awaits it if the name has an IPv6 address after all.
    this.#early.catch(() => {});
  }
}

export class Dns64 implements Resolver {
  constructor(
    private readonly parts: Dns64Parts,
    private readonly next: Resolver,
  ) {}

  resolve(query: Query): Answer | PromiseLike<Answer> {
    const applies = query.type === RecordType.AAAA && query.class === RecordClass.IN && !validatesItself(query);
    const answer = this.next.resolve(query);
    if (!applies) return answer;
    return answer instanceof Answer ? this.#filterAnswer(query, answer) : this.#filterLater(query.keep(), answer);
  }

  /** §5.1.3, §5.1.8: a timeout counts as no address, but would leave no time for the A query, so that starts early. */
  async #filterLater(query: Query, late: PromiseLike<Answer>): Promise<Answer> {
    const { restart, deadlines, timeoutMs } = this.parts;
    const lookup = new Ipv4Lookup(query, restart);
    deadlines.set(lookup, deadlines.clock.now() + timeoutMs * HEAD_START_SHARE);
    const answer = await late;
    deadlines.clear(lookup);
    return this.#filterAnswer(query, answer, lookup);
  }

  #filterAnswer(query: Query, answer: Answer, lookup?: Ipv4Lookup): Answer | PromiseLike<Answer> {
    // §5.1.2: every error but NXDOMAIN counts as an empty answer. §5.5: a bogus one does not, as it may hide an address.
    const mayLack = answer.isRemote || (answer.source === Source.Failed && !isDnssecError(answer.error));
    if (!mayLack || answer.security === Security.Bogus || rcodeOf(answer.bytes) === Rcode.NxDomain) return answer;
    let usable = false;
    let excluded = false;
    records.overAnswers(answer.bytes, query.questionEnd);
    while (records.next(answer.bytes)) {
      if (records.type !== RecordType.AAAA) continue;
      if (isExcluded(answer.bytes, records.dataAt, records.end)) excluded = true;
      else usable = true;
    }
    const native = excluded ? withoutExcluded(query, answer) : answer;
    if (usable) return native;
    const empty = native.copy();
    return this.#translate(query.keep(), empty, lookup ?? new Ipv4Lookup(query.keep(), this.parts.restart));
  }

  #translate(query: Query, empty: Answer, lookup: Ipv4Lookup): Answer | PromiseLike<Answer> {
    return this.parts.prefixes.whenKnown(query, (_, prefixes) => {
      if (prefixes.length === 0) {
        query.trace?.("dns64", "a running server would use the prefix that dns64.resolver reveals");
        return empty;
      }
      query.trace?.("dns64", "the name has no IPv6 address, so its A records are looked up and translated");
      const filterAnswer = (kept: Query, ipv4: Answer): Answer =>
        rewritten(kept, () => synthesize(kept, empty, ipv4, prefixes));
      return filtered({ filterAnswer }, query, lookup.answer());
    });
  }
}

/** §5.1.4: an address in `::ffff:0:0/96` is of no use to an IPv6-only client. Nor is one of the wrong size. */
function isExcluded(bytes: Uint8Array, at: number, end: number): boolean {
  if (end - at !== IPV6_BYTES) return true;
  return readU32(bytes, at) === 0 && readU32(bytes, at + 4) === 0 && readU32(bytes, at + 8) === 0xffff;
}

function withoutExcluded(query: Query, answer: Answer): Answer {
  query.trace?.("dns64", "IPv4-mapped addresses are removed from the answer");
  return rewritten(query, () => {
    const message = decodeMessage(answer.bytes, answer.length);
    const answers = message.answers.filter(
      (record) =>
        coveredType(record) !== RecordType.AAAA ||
        (record.type === RecordType.AAAA && !isExcluded(record.data, 0, record.data.length)),
    );
    const flags = message.flags & ~Flag.AuthenticData;
    return builtAnswer(query, { ...message, flags, answers }, answer.source, answer.error);
  });
}

function synthesize(query: Query, empty: Answer, ipv4: Answer, prefixes: Network[]): Answer {
  if (ipv4.source === Source.Dropped) return ipv4;
  if (ipv4.source === Source.Blocked) return blockedLike(query, ipv4);
  // An empty answer would be cached by the client, though the name may well have an IPv4 address.
  if (ipv4.source === Source.Failed || ipv4.security === Security.Bogus) return sameError(query, ipv4);
  const message = decodeMessage(ipv4.bytes, ipv4.length);
  const { authorities } = decodeMessage(empty.bytes, empty.length);
  const maxTtl = authorities.find(({ type }) => type === RecordType.SOA)?.ttl ?? DEFAULT_TTL;
  const made = message.answers.flatMap((record) => translations(record, prefixes, maxTtl));
  // §5.1.6, §5.4: without an address the first answer stands, but an error such as NXDOMAIN is passed on.
  if (made.length === 0 && ipv4.rcode === Rcode.NoError) return empty;
  const aliases = message.answers.filter((record) =>
    [RecordType.CNAME, RecordType.DNAME].includes(coveredType(record)),
  );
  const flags = message.flags & ~(Flag.AuthenticData | Flag.Authoritative);
  const draft = { ...message, flags, answers: [...aliases, ...made] };
  const stalest = empty.source === Source.Stale ? empty : ipv4;
  return builtAnswer(query, draft, stalest.source, stalest.error);
}

function translations(record: ResourceRecord, prefixes: Network[], maxTtl: number): ResourceRecord[] {
  if (record.type !== RecordType.A || record.data.length !== IPV4_BYTES) return [];
  // RFC 6052 §3.1: the well-known prefix is only for global addresses.
  const address = addressFromBytes(record.data);
  const isGlobal = !PRIVATE_ADDRESSES.has(address) && !RESERVED_ADDRESSES.has(address);
  const ttl = Math.min(record.ttl, maxTtl);
  return prefixes
    .filter((prefix) => isGlobal || !Bun.deepEquals(prefix, WELL_KNOWN_PREFIX))
    .map((prefix) => ({ ...record, type: RecordType.AAAA, ttl, data: embed(prefix, record.data) }));
}

/** The block's response code and reason, without the address that it may have given in place of the real one. */
function blockedLike(query: Query, blocked: Answer): Answer {
  const rcode = rcodeOf(blocked.bytes);
  if (rcode === Rcode.NoError) return BLOCKED_NODATA.answer(query, blocked.error);
  if (rcode === Rcode.NxDomain) return BLOCKED_NXDOMAIN.answer(query, blocked.error);
  return emptyAnswer(query, rcode, Source.Blocked, blocked.error);
}
