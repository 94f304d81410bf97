import type { Config } from "../../config/schema.ts";
import { type Answer, Source } from "../../query/answer.ts";
import type { AnswerTemplate } from "../../query/template.ts";
import type { Query } from "../../query/query.ts";
import { emptyAnswer } from "../../query/replies.ts";
import type { Resolver } from "../../query/resolver.ts";
import { HEADER_BYTES, Rcode } from "../../wire/header.ts";
import { NameMap } from "../../wire/name-map.ts";
import { MAX_LABEL_BYTES, type Name, nameFromText } from "../../wire/name.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import { LOCAL_NODATA, LOCAL_NXDOMAIN } from "../denials.ts";
import { LocalRecords } from "./records.ts";
import { LOOPBACK_REVERSE, PRIVATE_ZONES, SPECIAL_DOMAINS, UNDELEGATED_DOMAINS } from "./reserved-domains.ts";
import { addressRecord } from "./fields.ts";

/** Short, so that clients soon see a name that the operator adds. */
const TTL = 60;
const LOOPBACK = new LocalRecords(["127.0.0.1", "::1"].map(addressRecord), TTL);
const LOCALHOST = new LocalRecords([{ type: RecordType.PTR, data: nameFromText("localhost") }], TTL);

interface Treatment {
  stage: string;
  reply: AnswerTemplate | LocalRecords;
  /** Whether it holds against a forwarding rule. */
  beatsForwarding?: boolean;
  /** Whether the domain itself exists, as a delegation from its parent. */
  delegated?: boolean;
}

interface ReservedDomain extends Treatment {
  name: Name;
  detail: string;
}

function reservedDomains(config: Config): ReservedDomain[] {
  const all: ReservedDomain[] = [];
  const add = (domains: string[], treatment: Treatment, why: string): void => {
    for (const domain of domains) all.push({ ...treatment, name: nameFromText(domain), detail: `${domain} ${why}` });
  };
  add(["localhost"], { stage: "special-use", reply: LOOPBACK, beatsForwarding: true }, "is always loopback"); // RFC 6761 §6.3
  if (config.block_firefox_canary) {
    const canary = { stage: "block_firefox_canary", reply: LOCAL_NXDOMAIN, beatsForwarding: true };
    add(["use-application-dns.net"], canary, "is denied, so that Firefox keeps to this resolver");
  }
  if (config.block_special_use || config.block_undelegated) {
    const stage = config.block_special_use ? "special-use" : "block_undelegated";
    add(SPECIAL_DOMAINS, { stage, reply: LOCAL_NXDOMAIN }, "is not in the public DNS");
    add(PRIVATE_ZONES, { stage, reply: LOCAL_NXDOMAIN, delegated: true }, "is private to each network");
    add(LOOPBACK_REVERSE, { stage, reply: LOCALHOST }, "is localhost");
  }
  if (config.block_special_use) {
    // RFC 9462 §6.4: an upstream's answer would make clients bypass this resolver.
    add(["resolver.arpa"], { stage: "special-use", reply: LOCAL_NODATA }, "describes this resolver, not its upstreams");
  }
  if (config.block_undelegated) {
    add(UNDELEGATED_DOMAINS, { stage: "block_undelegated", reply: LOCAL_NXDOMAIN }, "is not in the public DNS");
  }
  return all;
}

/** The low bits of a letter, which are the same in either case. */
const LETTER_BITS = 5;
const LETTER_MASK = (1 << LETTER_BITS) - 1;
const SHAPES = (MAX_LABEL_BYTES + 1) << (2 * LETTER_BITS);

/** A number made of the last label's length and first letter, and the length of the label before it. */
function shapeOf(bytes: Uint8Array, start: number): number {
  let label = 0;
  let lengthBefore = 0;
  for (let at = start; bytes[at] !== 0; at += bytes[at] + 1) {
    lengthBefore = label >> LETTER_BITS;
    label = (bytes[at] << LETTER_BITS) | (bytes[at + 1] & LETTER_MASK);
  }
  return (label << LETTER_BITS) | (lengthBefore & LETTER_MASK);
}

/** Answers special-use and private names, so that they never reach an upstream. Every query passes here, hits included. */
export class ReservedNames implements Resolver {
  readonly #domains = new NameMap<ReservedDomain>();
  /** Marks the shapes that a reserved name can have. Nearly all other names are let through on this alone. */
  readonly #reservedShapes = new Uint8Array(SHAPES);
  readonly #blocksUnqualified: boolean;

  constructor(
    config: Config,
    private readonly next: Resolver,
  ) {
    this.#blocksUnqualified = config.block_unqualified;
    for (const domain of reservedDomains(config)) {
      this.#domains.set(domain.name, domain);
      const shape = shapeOf(domain.name, 0);
      // Any label can come before a top-level domain.
      this.#reservedShapes.fill(1, shape, shape + (isSingleLabel(domain.name, 0) ? 1 << LETTER_BITS : 1));
    }
  }

  resolve(query: Query): Answer | PromiseLike<Answer> {
    const mayBeReserved = this.#reservedShapes[shapeOf(query.packet.bytes, HEADER_BYTES)] !== 0;
    const answer = mayBeReserved ? this.#answerReserved(query) : undefined;
    if (answer !== undefined) return answer;
    if (!this.#blocksUnqualified || !isUnqualified(query)) return this.next.resolve(query);
    query.trace?.("block_unqualified", "the name has only one label");
    return LOCAL_NXDOMAIN.answer(query);
  }

  #answerReserved(query: Query): Answer | undefined {
    const domain = this.#domains.closest(query.labels);
    if (domain === undefined || (query.forwarded && !domain.beatsForwarding)) return undefined;
    const atDelegation = domain.delegated && query.labels.length === domain.name.length;
    // RFC 8375 §4: a client that validates needs the parent's proof that the zone is unsigned.
    if (atDelegation && query.type === RecordType.DS) return undefined;
    query.trace?.(domain.stage, domain.detail);
    if (query.class !== RecordClass.IN) return emptyAnswer(query, Rcode.Refused, Source.Local);
    return (atDelegation ? LOCAL_NODATA : domain.reply).answer(query);
  }
}

function isSingleLabel(bytes: Uint8Array, start: number): boolean {
  return bytes[start] !== 0 && bytes[start + bytes[start] + 1] === 0;
}

/** Addresses only: top-level domains have NS, SOA and DS records that clients need. */
function isUnqualified({ packet, type, class: recordClass, forwarded }: Query): boolean {
  const wantsAddress = recordClass === RecordClass.IN && (type === RecordType.A || type === RecordType.AAAA);
  return wantsAddress && !forwarded && isSingleLabel(packet.bytes, HEADER_BYTES);
}
