/** A zone's records by name and type: its table, under what updates have changed. Names are decoded as they are met. */
import { lowestTtl } from "../query/alias.ts";
import { isBelow, labelCount, wildcardOf } from "../wire/ancestry.ts";
import { Labels } from "../wire/labels.ts";
import type { ResourceRecord } from "../wire/message.ts";
import { MAX_NAME_BYTES, type Name } from "../wire/name.ts";
import { RecordType } from "../wire/types.ts";
import { MemoryBudget } from "./memory-budget.ts";
import { passesCut } from "./cuts.ts";
import type { Layer, LayerEntry } from "./layer.ts";
import type { Prepared } from "./prepared.ts";
import { isProofType } from "./signed/records.ts";
import { NONE } from "./table/layout.ts";
import { RecordTable } from "./table/table.ts";
import type { ZoneData } from "./zone-data.ts";

export interface ZoneRrset {
  type: number;
  records: ResourceRecord[];
  /** Encoded when it is first asked for. */
  prepared: Prepared | undefined;
}

/** A name that exists. One without records is an empty non-terminal (RFC 4592 §2.2.2). */
export class Node {
  readonly sets: ZoneRrset[] = [];
  /** Its NS records, if it is below the apex. */
  readonly delegation: ZoneRrset | undefined;
  /** The ancestor whose delegation or DNAME hides it, so that it can serve only as glue (RFC 6672 §2.4). */
  readonly hiddenBy: Node | undefined;
  /** For an alias: whole answers by query type, where the zone alone decides them. */
  chains: Map<number, Prepared> | undefined = undefined;
  /** It is `null` once it is known that there is none. */
  #wildcard: Node | null | undefined = undefined;

  constructor(
    private readonly tree: Tree,
    readonly name: Name,
    readonly parent: Node | undefined,
    records: ResourceRecord[],
  ) {
    for (const [type, members] of Map.groupBy(records, (record) => record.type)) {
      this.sets.push({ type, records: members, prepared: undefined });
    }
    this.delegation = parent && this.find(RecordType.NS);
    const isBelowCut = (parent?.delegation ?? parent?.find(RecordType.DNAME)) !== undefined;
    // RFC 5155 §7.2.8: a hash is no name in the zone.
    const isHash = tree.isSigned && this.find(RecordType.NSEC3) && this.sets.every(({ type }) => isProofType(type));
    this.hiddenBy = parent?.hiddenBy ?? (isBelowCut || isHash ? parent : undefined);
  }

  get isOccluded(): boolean {
    return this.hiddenBy !== undefined;
  }

  /** Its child `*`. */
  get wildcard(): Node | undefined {
    if (this.#wildcard === undefined) {
      const name = wildcardOf(this.name);
      this.#wildcard = (name.length <= MAX_NAME_BYTES ? this.tree.get(name) : undefined) ?? null;
    }
    return this.#wildcard ?? undefined;
  }

  find(type: number): ZoneRrset | undefined {
    const { sets } = this;
    for (let i = 0; i < sets.length; i++) if (sets[i].type === type) return sets[i];
    return undefined;
  }
}

const scratch = new Labels();

/** It must be replaced when its layer changes. */
export class Tree {
  readonly apex: Node;
  readonly table: RecordTable;
  readonly isSigned: boolean;
  readonly #originLabels: number;
  readonly #hasCuts: boolean;
  /** By a name's entry in the layer, or else its number in the table. `null` is one that updates have removed. */
  readonly #nodes = new Map<LayerEntry | number, Node | null>();

  constructor(
    { origin, tables, tableAt, hasCuts, signing }: ZoneData,
    private readonly layer?: Layer,
    private readonly budget: MemoryBudget = new MemoryBudget(),
  ) {
    this.table = new RecordTable(tables, tableAt);
    this.isSigned = signing !== undefined;
    this.#originLabels = labelCount(origin);
    this.#hasCuts = hasCuts;
    const records = layer?.get(scratch.read(origin), 0)?.records ?? this.table.recordsAt(0);
    this.apex = this.#nodeOf(origin, undefined, records);
  }

  /** The node of a name in the zone, or else its closest encloser (RFC 4592 §3.3.1), or what occludes either. */
  closest(labels: Labels): Node {
    for (let suffix = 0; ; suffix++) {
      const node = this.#find(labels, suffix);
      if (node !== undefined) return node.hiddenBy ?? node;
    }
  }

  /** The node of just this name, even if it is occluded. */
  get(name: Name): Node | undefined {
    const isInZone = scratch.read(name).count >= this.#originLabels;
    return isInZone && scratch.suffixIs(scratch.count - this.#originLabels, this.apex.name)
      ? this.#find(scratch, 0)
      : undefined;
  }

  recordsAt(name: Name, type: number): ResourceRecord[] {
    return this.get(name)?.find(type)?.records ?? [];
  }

  /** A name's set in the table, unless an update or a cut may affect it. It decodes nothing. */
  plainSet(labels: Labels, type: number): number {
    const { table, layer } = this;
    const name = table.find(labels);
    if (name === NONE) return NONE;
    if (layer !== undefined && (layer.hasCuts || layer.get(labels, 0)?.records !== undefined)) return NONE;
    if (this.#hasCuts && passesCut(table, labels, labels.count - this.#originLabels)) return NONE;
    return table.findSet(name, type);
  }

  #find(labels: Labels, suffix: number): Node | undefined {
    if (labels.count - suffix <= this.#originLabels) return this.apex;
    const key = this.layer?.get(labels, suffix) ?? this.table.find(labels, suffix);
    if (key === NONE) return undefined;
    let node = this.#nodes.get(key);
    if (node === undefined) this.#nodes.set(key, (node = this.#decode(labels, suffix)));
    return node ?? undefined;
  }

  #decode(labels: Labels, suffix: number): Node | null {
    const entry = this.layer?.get(labels, suffix);
    const configured = this.table.find(labels, suffix);
    const records = entry?.records ?? (configured === NONE ? [] : this.table.recordsAt(configured));
    if (entry !== undefined && records.length === 0 && !this.#hasOwnersBelow(configured, entry)) return null;
    return this.#nodeOf(labels.suffix(suffix), this.#find(labels, suffix + 1), records);
  }

  #nodeOf(name: Name, parent: Node | undefined, records: ResourceRecord[]): Node {
    this.budget.charge(records);
    return new Node(this, name, parent, records);
  }

  /** It reads no further in the table than past as many names as updates have emptied. */
  #hasOwnersBelow(configured: number, { gainedBelow }: LayerEntry): boolean {
    const { table } = this;
    if (configured === NONE) return gainedBelow > 0;
    const name = table.nameOf(configured);
    let owners = gainedBelow;
    for (let next = configured + 1; owners <= 0; next++) {
      if (next === table.nameCount || !isBelow(table.nameOf(next), name)) return false;
      if (table.firstSet(next) !== NONE) owners++;
    }
    return true;
  }
}

/** The records under another owner, all with the set's lowest TTL (RFC 2181 §5.2). */
export function ownedBy(name: Name, { records }: ZoneRrset): ResourceRecord[] {
  const ttl = lowestTtl(records);
  return records.map((record) => ({ ...record, name, ttl }));
}
