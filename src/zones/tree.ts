/** A zone's records, arranged by name and type. */
import { Labels } from "../wire/labels.ts";
import type { ResourceRecord } from "../wire/message.ts";
import { NameMap } from "../wire/name-map.ts";
import type { Name } from "../wire/name.ts";
import { RecordType } from "../wire/types.ts";
import type { Prepared } from "./prepared.ts";
import { isProofType } from "./signed/records.ts";
import type { ZoneData } from "./zone-data.ts";

const ASTERISK = 0x2a;

export interface RecordSet {
  type: number;
  records: ResourceRecord[];
  /** Encoded when it is first asked for. */
  prepared: Prepared | undefined;
}

/** A name that exists. One without records is an empty non-terminal (RFC 4592 §2.2.2). */
export class Node {
  readonly sets: RecordSet[] = [];
  /** Its child `*`. */
  wildcard: Node | undefined = undefined;
  /** Its NS records, if it is below the apex. */
  delegation: RecordSet | undefined = undefined;
  /** For an alias: whole answers by query type, where the zone alone decides them. */
  chains: Map<number, Prepared> | undefined = undefined;

  constructor(
    readonly name: Name,
    readonly parent: Node | undefined,
  ) {}

  /** Whether a delegation or a DNAME above it hides it, so that it can serve only as glue (RFC 6672 §2.4). */
  get isOccluded(): boolean {
    const { parent } = this;
    if (parent === undefined) return false;
    return parent.delegation !== undefined || parent.find(RecordType.DNAME) !== undefined || parent.isOccluded;
  }

  find(type: number): RecordSet | undefined {
    const { sets } = this;
    for (let i = 0; i < sets.length; i++) if (sets[i].type === type) return sets[i];
    return undefined;
  }

  add(record: ResourceRecord): void {
    const set = this.find(record.type);
    if (set !== undefined) set.records.push(record);
    else this.sets.push({ type: record.type, records: [record], prepared: undefined });
    if (record.type === RecordType.NS && this.parent !== undefined) this.delegation = this.find(RecordType.NS);
  }
}

const scratch = new Labels();

export class Tree {
  readonly apex: Node;
  readonly #nodes = new NameMap<Node>();
  /** The nodes that are occluded, each mapped to the one that hides it. */
  readonly #hiddenBy = new Map<Node, Node>();

  constructor({ origin, records, signing }: ZoneData) {
    this.apex = new Node(origin, undefined);
    this.#nodes.set(origin, this.apex);
    const all: Node[] = [];
    for (const record of records) this.#grow(record.name, all).add(record);
    // Parents come before their children.
    for (const node of all) {
      const { parent } = node;
      if (parent !== undefined && node.isOccluded) this.#hiddenBy.set(node, this.#hiddenBy.get(parent) ?? parent);
      // RFC 5155 §7.2.8: a hash is no name in the zone.
      if (signing && node.find(RecordType.NSEC3) && node.sets.every(({ type }) => isProofType(type)))
        this.#hiddenBy.set(node, this.apex);
    }
  }

  /** The node of a name in the zone, or else its closest encloser (RFC 4592 §3.3.1), or what occludes either. */
  closest(labels: Labels): Node {
    const node = this.#nodes.closest(labels) ?? this.apex;
    return this.#hiddenBy.size === 0 ? node : (this.#hiddenBy.get(node) ?? node);
  }

  /** The node of just this name, even if it is occluded. */
  get(name: Name): Node | undefined {
    return this.#nodes.get(scratch.read(name));
  }

  recordsAt(name: Name, type: number): ResourceRecord[] {
    return this.get(name)?.find(type)?.records ?? [];
  }

  #grow(name: Name, all: Node[]): Node {
    const known = name.length <= this.apex.name.length ? this.apex : this.get(name);
    if (known !== undefined) return known;
    const parent = this.#grow(name.subarray(name[0] + 1), all);
    const node = new Node(name, parent);
    if (name[0] === 1 && name[1] === ASTERISK) parent.wildcard = node;
    this.#nodes.set(name, node);
    all.push(node);
    return node;
  }
}

/** The records under another owner, all with the set's lowest TTL (RFC 2181 §5.2). */
export function ownedBy(name: Name, { records }: RecordSet): ResourceRecord[] {
  const ttl = lowestTtl(records);
  return records.map((record) => ({ ...record, name, ttl }));
}

export function lowestTtl(records: ResourceRecord[]): number {
  return records.reduce((lowest, { ttl }) => Math.min(lowest, ttl), Infinity);
}
