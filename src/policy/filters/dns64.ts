/** IPv6 addresses for names that have only IPv4 ones (RFC 6147). */
import { Answer, Source } from "../../query/answer.ts";
import { Canned } from "../../query/canned.ts";
import type { Query } from "../../query/query.ts";
import { builtAnswer, emptyAnswer } from "../../query/replies.ts";
import type { Resolver } from "../../query/resolver.ts";
import { type Judge, judged } from "../../query/stage.ts";
import { addressFromBytes, IPV4_BYTES, IPV6_BYTES, type Network } from "../../wire/address.ts";
import { readU32 } from "../../wire/bytes.ts";
import { RecordCursor } from "../../wire/cursor.ts";
import { Flag, Rcode, rcodeOf } from "../../wire/header.ts";
import { decodeMessage, type ResourceRecord } from "../../wire/message.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import type { Nat64Prefixes } from "./nat64-prefixes.ts";
import { embed, WELL_KNOWN_PREFIX } from "./nat64.ts";
import { PRIVATE_ADDRESSES } from "./private-addresses.ts";
import { DENIAL_TTL, rewritten, subjectOf } from "./rewriting.ts";

/** §5.1.7: the longest TTL, when no SOA says how long the name goes without an AAAA record. */
const DEFAULT_TTL = 600;
const NO_DATA = new Canned({ source: Source.Blocked, ttl: DENIAL_TTL });
const NO_NAME = new Canned({ source: Source.Blocked, ttl: DENIAL_TTL, rcode: Rcode.NxDomain });

const records = new RecordCursor();

export class Dns64 implements Resolver, Judge {
  constructor(
    private readonly prefixes: Nat64Prefixes,
    private readonly restart: Resolver,
    private readonly next: Resolver,
  ) {}

  resolve(query: Query): Answer | PromiseLike<Answer> {
    // §5.5: a client that validates for itself would reject a made-up record.
    const validates = query.dnssecOk && (query.flags & Flag.CheckingDisabled) !== 0;
    const applies = query.type === RecordType.AAAA && query.class === RecordClass.IN && !validates;
    return applies ? judged(this, query, this.next.resolve(query)) : this.next.resolve(query);
  }

  judge(query: Query, answer: Answer): Answer | PromiseLike<Answer> {
    // §5.1.2: every error but NXDOMAIN counts as an empty answer.
    if (!(answer.isRemote || answer.source === Source.Failed) || rcodeOf(answer.bytes) === Rcode.NxDomain)
      return answer;
    let usable = false;
    let excluded = false;
    records.overAnswers(answer.bytes, query.questionEnd);
    while (records.next(answer.bytes)) {
      if (records.type !== RecordType.AAAA) continue;
      if (isExcluded(answer.bytes, records.dataAt, records.end)) excluded = true;
      else usable = true;
    }
    const native = excluded ? withoutExcluded(query, answer) : answer;
    // Copied, since the listener takes back the buffer that it lent.
    return usable ? native : this.#whenReady(query.keep(), Answer.of(native.message, native.source, native.error));
  }

  #whenReady(query: Query, empty: Answer): Answer | PromiseLike<Answer> {
    const search = query.trace === undefined ? this.prefixes.refresh(query.now) : undefined;
    return search === undefined ? this.#translate(query, empty) : search.then(() => this.#translate(query, empty));
  }

  #translate(query: Query, empty: Answer): Answer | PromiseLike<Answer> {
    const prefixes = this.prefixes.known;
    if (prefixes.length === 0) {
      query.trace?.("dns64", "a running server would use the prefix that dns64.resolver reveals");
      return empty;
    }
    query.trace?.("dns64", "the name has no IPv6 address, so its A records are looked up and translated");
    const judge = (_: Query, ipv4: Answer): Answer => rewritten(query, () => synthesize(query, empty, ipv4, prefixes));
    return judged({ judge }, query, this.restart.resolve(query.about(query.key.name, RecordType.A)));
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
        subjectOf(record) !== RecordType.AAAA ||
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
  if (ipv4.source === Source.Failed) return emptyAnswer(query, Rcode.ServFail, Source.Failed, ipv4.error);
  const { flags, answers } = decodeMessage(ipv4.bytes, ipv4.length);
  const { authorities } = decodeMessage(empty.bytes, empty.length);
  const maxTtl = authorities.find(({ type }) => type === RecordType.SOA)?.ttl ?? DEFAULT_TTL;
  const made = answers.flatMap((record) => translations(record, prefixes, maxTtl));
  if (made.length === 0) return empty;
  const aliases = answers.filter((record) => [RecordType.CNAME, RecordType.DNAME].includes(subjectOf(record)));
  const draft = { flags: flags & ~(Flag.AuthenticData | Flag.Authoritative), answers: [...aliases, ...made] };
  const stalest = empty.source === Source.Stale ? empty : ipv4;
  return builtAnswer(query, draft, stalest.source, stalest.error);
}

function translations(record: ResourceRecord, prefixes: Network[], maxTtl: number): ResourceRecord[] {
  if (record.type !== RecordType.A || record.data.length !== IPV4_BYTES) return [];
  // RFC 6052 §3.1: the well-known prefix is not for private addresses.
  const isPrivate = PRIVATE_ADDRESSES.has(addressFromBytes(record.data));
  const ttl = Math.min(record.ttl, maxTtl);
  return prefixes
    .filter((prefix) => !(isPrivate && Bun.deepEquals(prefix, WELL_KNOWN_PREFIX)))
    .map((prefix) => ({ ...record, type: RecordType.AAAA, ttl, data: embed(prefix, record.data) }));
}

/** The block's response code and reason, without the address that it may have given in place of the real one. */
function blockedLike(query: Query, blocked: Answer): Answer {
  const rcode = rcodeOf(blocked.bytes);
  if (rcode === Rcode.NoError) return NO_DATA.answer(query, blocked.error);
  if (rcode === Rcode.NxDomain) return NO_NAME.answer(query, blocked.error);
  return emptyAnswer(query, rcode, Source.Blocked, blocked.error);
}
