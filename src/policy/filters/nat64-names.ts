/** The names that a DNS64 server answers for: `ipv4only.arpa` (RFC 8880), and its addresses in reverse (RFC 6147 §5.3.1). */
import { followAlias } from "../../query/alias.ts";
import { type Answer, Source } from "../../query/answer.ts";
import { type AnswerTemplate, templateOf } from "../../query/template.ts";
import type { Query } from "../../query/query.ts";
import { builtAnswer } from "../../query/replies.ts";
import type { Resolver } from "../../query/resolver.ts";
import { ADDRESS_WORDS, addressToBytes, IPV4_BYTES, reverseName } from "../../wire/address.ts";
import { Flag, QUESTION_TAIL_BYTES, Rcode } from "../../wire/header.ts";
import type { Message } from "../../wire/message.ts";
import { nameFromText, nameToText } from "../../wire/name.ts";
import type { TypedData } from "../../wire/rdata.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import { LOCAL_NODATA, LOCAL_NXDOMAIN } from "../denials.ts";
import type { Nat64Prefixes } from "./nat64-prefixes.ts";
import { embed, extract, IPV4_ONLY, validatesItself, WELL_KNOWN_ADDRESSES, WELL_KNOWN_PREFIX } from "./nat64.ts";

/** Clients learn the prefix from these answers, and should follow a change of it soon. */
const TTL = 600;
const template = (answers: TypedData[]): AnswerTemplate => templateOf({ source: Source.Local, ttl: TTL, answers });
const IPV4_ONLY_ADDRESSES = template(WELL_KNOWN_ADDRESSES.map((data) => ({ type: RecordType.A, data })));
const IPV4_ONLY_POINTER = template([{ type: RecordType.PTR, data: IPV4_ONLY }]);

const IP6_ARPA = nameFromText("ip6.arpa");
const NIBBLES = 32;
/** The `4` of `ipv4only.arpa`, counted back from the end of a question. It has no case. */
const DIGIT = 0x34;
const DIGIT_FROM_END = QUESTION_TAIL_BYTES + IPV4_ONLY.length - IPV4_ONLY.indexOf(DIGIT);

export class Nat64Names implements Resolver {
  constructor(
    private readonly prefixes: Nat64Prefixes,
    private readonly restart: Resolver,
    private readonly next: Resolver,
  ) {}

  resolve(query: Query): Answer | PromiseLike<Answer> {
    if (query.class !== RecordClass.IN || query.forwarded) return this.next.resolve(query);
    if (isUnderIpv4Only(query)) return this.#ipv4Only(query);
    const ipv6 = query.type === RecordType.PTR && !validatesItself(query) ? reversedAddress(query) : undefined;
    return ipv6 === undefined ? this.next.resolve(query) : this.#reverse(query, ipv6);
  }

  #ipv4Only(query: Query): Answer | PromiseLike<Answer> {
    const isBelow = query.labels.length > IPV4_ONLY.length;
    // A client that validates needs the parent's proof that the zone is unsigned.
    if (!isBelow && query.type === RecordType.DS) return this.next.resolve(query);
    query.trace?.("dns64", "ipv4only.arpa is answered here, and tells clients the prefix");
    if (isBelow) return LOCAL_NXDOMAIN.answer(query);
    if (query.type !== RecordType.AAAA)
      return (query.type === RecordType.A ? IPV4_ONLY_ADDRESSES : LOCAL_NODATA).answer(query);
    return this.prefixes.whenKnown(query, (asked, prefixes) => {
      const addresses = prefixes.flatMap((prefix) => WELL_KNOWN_ADDRESSES.map((ipv4) => embed(prefix, ipv4)));
      const answers = addresses.map((data) => ({ type: RecordType.AAAA, data }));
      return (answers.length === 0 ? LOCAL_NODATA : template(answers)).answer(asked);
    });
  }

  #reverse(query: Query, ipv6: Uint8Array): Answer | PromiseLike<Answer> {
    return this.prefixes.whenKnown(query, (asked, prefixes) => {
      const address = new Int32Array(ADDRESS_WORDS);
      const longestFirst = [...prefixes, WELL_KNOWN_PREFIX].toSorted((a, b) => b.bits - a.bits);
      if (!longestFirst.some((prefix) => extract(prefix, ipv6, 0, address))) return this.next.resolve(asked);
      const ipv4 = addressToBytes(address).slice(-IPV4_BYTES);
      asked.trace?.("dns64", `the address stands for ${ipv4.join(".")}, and has its name`);
      if (WELL_KNOWN_ADDRESSES.some((each) => Bun.deepEquals(each, ipv4))) return IPV4_ONLY_POINTER.answer(asked);
      return followAlias(asked, nameFromText(reverseName(ipv4)), this.restart, aliasTo);
    });
  }
}

/** Every hit passes here, and one byte lets nearly all of them through. */
function isUnderIpv4Only(query: Query): boolean {
  const at = query.questionEnd - DIGIT_FROM_END;
  if (at < 0 || query.packet.bytes[at] !== DIGIT) return false;
  const { labels } = query;
  return labels.count >= 2 && labels.suffixIs(labels.count - 2, IPV4_ONLY);
}

/** The IPv6 address that the name spells out, if it is a whole one (RFC 3596 §2.5). */
function reversedAddress({ labels }: Query): Uint8Array | undefined {
  if (labels.count !== NIBBLES + 2 || !labels.suffixIs(NIBBLES, IP6_ARPA)) return undefined;
  const hex = nameToText(labels.bytes).split(".").slice(0, NIBBLES).toReversed().join("");
  return /^[\da-f]{32}$/.test(hex) ? Uint8Array.fromHex(hex) : undefined;
}

/** The alias leads straight to the PTR records, and is made only if there are some. */
function aliasTo(query: Query, { answers }: Message, { source, error, rcode }: Answer): Answer {
  const pointers = answers.filter(({ type }) => type === RecordType.PTR);
  if (pointers.length === 0)
    return (rcode === Rcode.NxDomain ? LOCAL_NXDOMAIN : LOCAL_NODATA).answer(query).from(source, error);
  const [{ name, ttl }] = pointers;
  const alias = { ...query.key.question, type: RecordType.CNAME, ttl, data: name };
  return builtAnswer(query, { flags: Flag.Response, answers: [alias, ...pointers] }, source, error);
}
