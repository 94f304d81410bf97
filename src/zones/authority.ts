/** The lookup of RFC 1034 §4.3.2, with wildcards as RFC 4592 has them and DNAME as RFC 6672 does. */
import { Answer, Source } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { builtAnswer, emptyAnswer } from "../query/replies.ts";
import type { Resolver } from "../query/resolver.ts";
import { Flag, Rcode, rcodeOf } from "../wire/header.ts";
import { Labels } from "../wire/labels.ts";
import { decodeMessage, type ResourceRecord } from "../wire/message.ts";
import { MAX_NAME_BYTES, type Name, nameToText, sameName } from "../wire/name.ts";
import { RecordClass, RecordType } from "../wire/types.ts";
import { follow, MAX_HOPS } from "./aliases.ts";
import { prepare } from "./prepared.ts";
import { isProofType } from "./signed/records.ts";
import { type Node, ownedBy, type ZoneRrset } from "./tree.ts";
import { AUTHORITATIVE, isAddressType, type Zone } from "./zone.ts";
import type { Zones } from "./zones.ts";

/** What the authority may do for the clients that it serves. */
export interface AuthorityOptions {
  /** They see public zones only, and nothing is resolved for them. */
  outsiders: boolean;
  /** Whether a rule or a plugin may step in at each hop, so that no chain of aliases can be encoded ahead. */
  watchesHops: boolean;
  /** Resolves an alias's target. */
  restart: Resolver;
  /** Whether a DS query for a zone's origin may go to the upstreams. */
  asksParent?: (query: Query) => boolean;
}

const scratch = new Labels();

export class Authority implements Resolver {
  constructor(
    private readonly zones: Zones,
    private readonly options: AuthorityOptions,
    private readonly next: Resolver,
  ) {}

  resolve(query: Query): Answer | PromiseLike<Answer> {
    const { labels, type } = query;
    const zone = this.zoneOf(query);
    if (zone === undefined) return this.next.resolve(query);
    if (query.class !== RecordClass.IN) {
      query.trace?.("zone", `${zone.toString()} is in class IN only`);
      return emptyAnswer(query, Rcode.Refused, Source.Rejected);
    }

    const plain = zone.plainAnswer(query);
    if (plain !== undefined) return plain;
    const node = zone.tree.closest(labels);
    const exact = node.name.length === labels.length;
    if (node.delegation !== undefined && !(exact && type === RecordType.DS)) {
      return this.#delegated(query, zone, node, node.delegation);
    }
    if (exact && type === RecordType.DS && node === zone.tree.apex && this.#asksParent(query)) {
      query.trace?.("zone", `the parent of ${zone.toString()} holds its DS records: passed on`);
      return this.next.resolve(query);
    }
    const answer = exact ? this.#answer(query, zone, node) : this.#answerBelow(query, zone, node);
    return zone.signedFor(query)?.complete(query, node.name, answer) ?? answer;
  }

  #answerBelow(query: Query, zone: Zone, node: Node): Answer | PromiseLike<Answer> {
    const dname = node.find(RecordType.DNAME);
    if (dname !== undefined) return this.#redirect(query, zone, dname.records[0]);
    if (node.wildcard !== undefined && node.wildcard.delegation === undefined) {
      return this.#answer(query, zone, node.wildcard);
    }
    query.trace?.("zone", `${zone.toString()} has no such name`);
    return zone.noName.answer(query);
  }

  /** The zone that answers a query, if these clients may see it. */
  zoneOf({ labels, type }: Query): Zone | undefined {
    const zone = (type === RecordType.DS ? this.#delegator(labels) : undefined) ?? this.zones.closest(labels);
    return zone !== undefined && this.#shows(zone) ? zone : undefined;
  }

  /** RFC 4035 §3.1.4.1: the child denies its own DS records only where it does not recurse. */
  #asksParent(query: Query): boolean {
    const recurses = (query.flags & Flag.RecursionDesired) !== 0 && this.zones.above(query.labels) === undefined;
    return recurses && this.options.asksParent?.(query) === true;
  }

  #shows(zone: Zone): boolean {
    return zone.data.public || !this.options.outsiders;
  }

  /** The zone that delegates just this name, and so holds its DS records (RFC 4035 §3.1.4.1). */
  #delegator(labels: Labels): Zone | undefined {
    const parent = this.zones.above(labels);
    if (parent === undefined || !this.#shows(parent)) return undefined;
    const node = parent.tree.closest(labels);
    return node.delegation !== undefined && node.name.length === labels.length ? parent : undefined;
  }

  #delegated(query: Query, zone: Zone, node: Node, servers: ZoneRrset): Answer | PromiseLike<Answer> {
    // A stub cannot follow a referral.
    const resolves = !this.options.outsiders && (query.forwarded || (query.flags & Flag.RecursionDesired) !== 0);
    query.trace?.("zone", `${nameToText(node.name)} is delegated: ${resolves ? "passed on" : "a referral"}`);
    if (resolves) return this.next.resolve(query);
    const referral = zone.referral(node, servers).answer(query);
    return zone.signedFor(query)?.referral(query, node.name, referral) ?? referral;
  }

  #answer(query: Query, zone: Zone, node: Node): Answer | PromiseLike<Answer> {
    // RFC 8482 §4.1: one set is answer enough for ANY.
    const set =
      query.type === RecordType.ANY ? node.sets.find(({ type }) => !isProofType(type)) : node.find(query.type);
    if (set !== undefined) {
      query.trace?.("zone", `${zone.toString()} answers from ${nameToText(node.name)}`);
      return zone.positive(node, set).answer(query);
    }
    const alias = node.find(RecordType.CNAME);
    if (alias !== undefined) return this.#alias(query, zone, node, alias);
    query.trace?.("zone", `${zone.toString()} has ${nameToText(node.name)}, but no record of this type`);
    return zone.noData.answer(query);
  }

  #alias(query: Query, zone: Zone, node: Node, alias: ZoneRrset): Answer | PromiseLike<Answer> {
    const repeats =
      !this.options.watchesHops && query.depth === 0 && query.trace === undefined && !zone.signedFor(query);
    const prepared = repeats ? node.chains?.get(query.type) : undefined;
    if (prepared !== undefined) return prepared.answer(query);

    const answer = this.#follow(query, zone, ownedBy(query.key.name, alias));
    if (repeats && isAddressType(query.type) && answer instanceof Answer && this.#isFixed(zone, alias)) {
      rememberChain(query, zone, node, answer);
    }
    return answer;
  }

  /** Whether an alias leads, name by name, to an end in its own zone that is the same every time. */
  #isFixed(zone: Zone, first: ZoneRrset): boolean {
    let alias: ZoneRrset | undefined = first;
    for (let hops = 0; alias !== undefined; hops++) {
      const target: Labels = scratch.read(alias.records[0].data);
      if (hops === MAX_HOPS || this.zones.closest(target) !== zone) return false;
      const node = zone.tree.closest(target);
      if (node.name.length !== target.length || node.delegation !== undefined) return false;
      alias = node.find(RecordType.CNAME);
    }
    return zone.data.rotate === "none";
  }

  #redirect(query: Query, zone: Zone, dname: ResourceRecord): Answer | PromiseLike<Answer> {
    const { name } = query.key;
    const target = Buffer.concat([name.subarray(0, name.length - dname.name.length), dname.data]);
    query.trace?.("zone", `${nameToText(dname.name)} has a DNAME to ${nameToText(dname.data)}`);
    if (target.length > MAX_NAME_BYTES) {
      return builtAnswer(query, { flags: AUTHORITATIVE | Rcode.YxDomain, answers: [dname] }, Source.Local);
    }
    return this.#follow(query, zone, [dname, { ...dname, name, type: RecordType.CNAME, data: target }]);
  }

  #follow(query: Query, zone: Zone, links: ResourceRecord[]): Answer | PromiseLike<Answer> {
    const target = links[links.length - 1].data;
    query.trace?.("zone", `${zone.toString()} makes it an alias of ${nameToText(target)}`);
    if (query.type === RecordType.CNAME || query.type === RecordType.ANY || !this.#reaches(target)) {
      return builtAnswer(query, { flags: AUTHORITATIVE, answers: links }, Source.Local);
    }
    return follow(query.keep(), zone, links, this.options.restart);
  }

  #reaches(target: Name): boolean {
    return !this.options.outsiders || this.zones.closest(scratch.read(target))?.data.public === true;
  }
}

function rememberChain(query: Query, zone: Zone, node: Node, answer: Answer): void {
  if (answer.source !== Source.Local || rcodeOf(answer.bytes) !== Rcode.NoError) return;
  const { flags, question, answers, authorities } = decodeMessage(answer.bytes, answer.length);
  const chain = prepare(zone.baseOf(node), (asked) => ({
    flags,
    answers: answers.map((record) => (sameName(record.name, question.name) ? { ...record, name: asked } : record)),
    authorities,
  }));
  (node.chains ??= new Map()).set(query.type, chain);
}
