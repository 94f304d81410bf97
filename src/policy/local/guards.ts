import type { Config } from "../../config/schema.ts";
import { type Answer, Source } from "../../query/answer.ts";
import { Canned } from "../../query/canned.ts";
import type { Query } from "../../query/query.ts";
import { emptyAnswer } from "../../query/replies.ts";
import type { Resolver } from "../../query/resolver.ts";
import { HEADER_BYTES, Rcode } from "../../wire/header.ts";
import { NameMap } from "../../wire/name-map.ts";
import { MAX_LABEL_BYTES, type Name, nameFromText } from "../../wire/name.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import { LocalRecords } from "./records.ts";
import { LOOPBACK_REVERSE, PRIVATE_ZONES, SPECIAL_DOMAINS, UNDELEGATED_DOMAINS } from "./reserved.ts";
import { addressRecord } from "./fields.ts";

/** Short, so that clients soon see a name that the operator adds. */
const TTL = 60;
const NO_SUCH_NAME = new Canned({ source: Source.Local, ttl: TTL, rcode: Rcode.NxDomain });
const NO_DATA = new Canned({ source: Source.Local, ttl: TTL });
const LOOPBACK = new LocalRecords(["127.0.0.1", "::1"].map(addressRecord), TTL);
const LOCALHOST = new LocalRecords([{ type: RecordType.PTR, data: nameFromText("localhost") }], TTL);

interface Treatment {
  stage: string;
  reply: Canned | LocalRecords;
  /** Whether it holds against a forwarding rule. */
  firm?: boolean;
  /** Whether the domain itself exists, as a delegation from its parent. */
  delegated?: boolean;
}

interface Guard extends Treatment {
  name: Name;
  detail: string;
}

function guardsFor(config: Config): Guard[] {
  const guards: Guard[] = [];
  const add = (domains: string[], treatment: Treatment, why: string): void => {
    for (const domain of domains) guards.push({ ...treatment, name: nameFromText(domain), detail: `${domain} ${why}` });
  };
  add(["localhost"], { stage: "special-use", reply: LOOPBACK, firm: true }, "is always loopback"); // RFC 6761 §6.3
  if (config.block_firefox_canary) {
    const canary = { stage: "block_firefox_canary", reply: NO_SUCH_NAME, firm: true };
    add(["use-application-dns.net"], canary, "is denied, so that Firefox keeps to this resolver");
  }
  if (config.block_special_use || config.block_undelegated) {
    const stage = config.block_special_use ? "special-use" : "block_undelegated";
    add(SPECIAL_DOMAINS, { stage, reply: NO_SUCH_NAME }, "is not in the public DNS");
    add(PRIVATE_ZONES, { stage, reply: NO_SUCH_NAME, delegated: true }, "is private to each network");
    add(LOOPBACK_REVERSE, { stage, reply: LOCALHOST }, "is localhost");
  }
  if (config.block_special_use) {
    // RFC 9462 §6.4: an upstream's answer would lead clients round this resolver.
    add(["resolver.arpa"], { stage: "special-use", reply: NO_DATA }, "describes this resolver, not its upstreams");
  }
  if (config.block_undelegated) {
    add(UNDELEGATED_DOMAINS, { stage: "block_undelegated", reply: NO_SUCH_NAME }, "is not in the public DNS");
  }
  return guards;
}

/** The low bits of a letter, which are the same in either case. */
const LETTER_BITS = 5;
const LETTER_MASK = (1 << LETTER_BITS) - 1;
const SKETCHES = (MAX_LABEL_BYTES + 1) << (2 * LETTER_BITS);

/** A number made of the last label's length and first letter, and the length of the label before it. */
function sketchName(bytes: Uint8Array, start: number): number {
  let label = 0;
  let lengthBefore = 0;
  for (let at = start; bytes[at] !== 0; at += bytes[at] + 1) {
    lengthBefore = label >> LETTER_BITS;
    label = (bytes[at] << LETTER_BITS) | (bytes[at + 1] & LETTER_MASK);
  }
  return (label << LETTER_BITS) | (lengthBefore & LETTER_MASK);
}

/** Keeps from the upstreams the names that they have no business with. Every query passes here, hits included. */
export class Guards implements Resolver {
  readonly #guards = new NameMap<Guard>();
  /** Marks the sketches that a guarded name can have. Nearly all other names are let through on this alone. */
  readonly #suspects = new Uint8Array(SKETCHES);
  readonly #blocksUnqualified: boolean;

  constructor(
    config: Config,
    private readonly next: Resolver,
  ) {
    this.#blocksUnqualified = config.block_unqualified;
    for (const guard of guardsFor(config)) {
      this.#guards.set(guard.name, guard);
      const sketch = sketchName(guard.name, 0);
      // Any label can come before a top-level domain.
      this.#suspects.fill(1, sketch, sketch + (isSingleLabel(guard.name, 0) ? 1 << LETTER_BITS : 1));
    }
  }

  resolve(query: Query): Answer | PromiseLike<Answer> {
    const suspect = this.#suspects[sketchName(query.packet.bytes, HEADER_BYTES)] !== 0;
    const answer = suspect ? this.#guarded(query) : undefined;
    if (answer !== undefined) return answer;
    if (!this.#blocksUnqualified || !isUnqualified(query)) return this.next.resolve(query);
    query.trace?.("block_unqualified", "the name has only one label");
    return NO_SUCH_NAME.answer(query);
  }

  #guarded(query: Query): Answer | undefined {
    const guard = this.#guards.closest(query.labels);
    if (guard === undefined || (query.forwarded && !guard.firm)) return undefined;
    const atDelegation = guard.delegated && query.labels.length === guard.name.length;
    // RFC 8375 §4: a client that validates needs the parent's proof that the zone is unsigned.
    if (atDelegation && query.type === RecordType.DS) return undefined;
    query.trace?.(guard.stage, guard.detail);
    if (query.class !== RecordClass.IN) return emptyAnswer(query, Rcode.Refused, Source.Local);
    return (atDelegation ? NO_DATA : guard.reply).answer(query);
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
