import type { Answer } from "../query/answer.ts";
import type { Query } from "../query/query.ts";
import { isWildcard } from "../wire/ancestry.ts";
import { readU32 } from "../wire/bytes.ts";
import { NAMES_IN_DATA } from "../wire/data-names.ts";
import { Flag, Rcode } from "../wire/header.ts";
import type { ResourceRecord } from "../wire/message.ts";
import { type Name, nameToText, ROOT } from "../wire/name.ts";
import { SOA_MINIMUM_BYTES } from "../wire/records.ts";
import { RecordType } from "../wire/types.ts";
import { MemoryBudget } from "./memory-budget.ts";
import type { Layer } from "./layer.ts";
import { prepare, type Prepared, RotatedAddresses } from "./prepared.ts";
import { SignedAnswers } from "./signed/answers.ts";
import { NONE } from "./table/layout.ts";
import { setAnswer } from "./table/reply.ts";
import { type Node, ownedBy, type ZoneRrset, Tree } from "./tree.ts";
import type { ZoneData } from "./zone-data.ts";

export const AUTHORITATIVE = Flag.Response | Flag.Authoritative;

/** The data of these types names a host, whose addresses go in the additional section. */
const NAMES_A_HOST = new Set([RecordType.NS, RecordType.MX, RecordType.SRV]);

export function isAddressType(type: number): boolean {
  return type === RecordType.A || type === RecordType.AAAA;
}

/** One zone's answers. Each belongs to a record set or to the zone, never to a name that a client has made up. */
export class Zone {
  readonly tree: Tree;
  /** The SOA as a denial carries it (RFC 2308 §3). */
  readonly denial: ResourceRecord[];
  readonly noData: Prepared;
  readonly noName: Prepared;
  readonly #signed: SignedAnswers | undefined;

  constructor(
    readonly data: ZoneData,
    layer?: Layer,
    private readonly budget: MemoryBudget = new MemoryBudget(),
  ) {
    this.tree = new Tree(data, layer, budget);
    this.#signed = data.signing && new SignedAnswers(this.tree, data.origin, data.signing);
    const authorities = (this.tree.apex.find(RecordType.SOA)?.records ?? []).map((soa) => ({
      ...soa,
      ttl: Math.min(soa.ttl, readU32(soa.data, soa.data.length - SOA_MINIMUM_BYTES)),
    }));
    this.denial = authorities;
    this.noData = prepare(data.origin, () => ({ flags: AUTHORITATIVE, authorities }));
    this.noName = prepare(data.origin, () => ({ flags: AUTHORITATIVE | Rcode.NxDomain, authorities }));
  }

  toString(): string {
    return nameToText(this.data.origin);
  }

  /** What adds signatures and proofs, if the zone has them and the client wants them. */
  signedFor(query: Query): SignedAnswers | undefined {
    return query.dnssecOk ? this.#signed : undefined;
  }

  /** The commonest answers, straight from the table. They hold the records that the full lookup gives. */
  plainAnswer(query: Query): Answer | undefined {
    const { type } = query;
    const isAddress = isAddressType(type);
    if (!isAddress && type !== RecordType.PTR && type !== RecordType.TXT) return undefined;
    if (query.trace !== undefined || this.signedFor(query) !== undefined) return undefined;
    const { table } = this.tree;
    const set = this.tree.plainSet(query.labels, type);
    if (set === NONE) return undefined;
    // Several addresses may rotate, and several names gain by compression.
    const needsEncoding = isAddress ? this.data.rotate !== "none" : type === RecordType.PTR;
    return needsEncoding && table.countOf(set) > 1 ? undefined : setAnswer(query, AUTHORITATIVE, table, set);
  }

  /** One of a node's sets, under the name that was asked. */
  positive(node: Node, set: ZoneRrset): Prepared {
    return set.prepared ?? this.#preparePositive(node, set);
  }

  referral(node: Node, servers: ZoneRrset): Prepared {
    return servers.prepared ?? this.#prepareReferral(node, servers);
  }

  /** The longest name that all the names answered from a node end in. */
  baseOf(node: Node): Name {
    return node.parent !== undefined && isWildcard(node.name) ? node.parent.name : node.name;
  }

  #preparePositive(node: Node, set: ZoneRrset): Prepared {
    const { rotate } = this.data;
    const rotates = rotate !== "none" && isAddressType(set.type) && set.records.length > 1;
    const count = rotates && rotate === "one" ? 1 : set.records.length;
    const additionals = this.#addressesFor(set, false);
    // Addresses hold no names to compress, and the root is the cheapest base to encode and to keep.
    const fixed = prepare(isAddressType(set.type) ? ROOT : this.baseOf(node), (asked) => ({
      flags: AUTHORITATIVE,
      answers: ownedBy(asked, set).slice(0, count),
      additionals,
    }));
    const addresses = set.records.map(({ data }) => data);
    return (set.prepared = rotates ? new RotatedAddresses(fixed, addresses, count) : fixed);
  }

  #prepareReferral({ name }: Node, servers: ZoneRrset): Prepared {
    const additionals = this.#addressesFor(servers, true);
    const referral = { flags: Flag.Response, authorities: ownedBy(name, servers), additionals };
    return (servers.prepared = prepare(name, () => referral));
  }

  /** From this zone only, so that a public zone gives away nothing of a private one. */
  #addressesFor({ type, records }: ZoneRrset, withGlue: boolean): ResourceRecord[] {
    const hostAt = NAMES_A_HOST.has(type) ? NAMES_IN_DATA.get(type)?.at : undefined;
    if (hostAt === undefined) return [];
    const hosts = new Set(records.flatMap(({ data }) => this.tree.get(data.subarray(hostAt)) ?? []));
    const addresses = [...hosts]
      .filter((host) => withGlue || !(host.isOccluded || host.delegation))
      .flatMap(({ name, sets }) => sets.filter((set) => isAddressType(set.type)).flatMap((set) => ownedBy(name, set)));
    this.budget.charge(addresses);
    return addresses;
  }
}
