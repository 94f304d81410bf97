/** Finds the rule that decides a name or an address. Each thread has its own matcher over the shared tables. */
import { type Address, ADDRESS_WORDS, IPV4_MAPPED_BITS, isIPv4, prefixMask } from "../../wire/address.ts";
import type { Labels } from "../../wire/labels.ts";
import { NameMap } from "../../wire/name-map.ts";
import { MAX_NAME_BYTES, nameFromText, nameToText } from "../../wire/name.ts";
import { Expressions } from "./expressions.ts";
import { Key } from "./key.ts";
import { Table } from "./table.ts";
import { networkToText } from "./targets.ts";
import { type Action, type CompiledLists, type Effect, type Match, type Selection, type Target } from "./types.ts";

export type { Match, Selection } from "./types.ts";

/** An effect, made ready for this thread. */
interface Ranked {
  effect: Effect;
  /** Block, allow, important block, important allow: the higher wins. */
  rank: number;
  /** Shared by effects that differ only in their list, their schedule and `$badfilter`. */
  kin: number;
  exceptions: NameMap<true> | undefined;
}

/** The best rule so far. It keeps a copy of what it matched, so that its text need only be made on demand. */
class Best implements Match {
  rank = 0;
  // No caller sees this before a rule has been put in it.
  effect = {} as Effect;
  kind: Target["kind"] = "name";
  text = "";
  readonly name = new Uint8Array(MAX_NAME_BYTES);
  readonly network = { address: new Int32Array(ADDRESS_WORDS), bits: 0 };

  get action(): Action {
    return this.effect.action;
  }

  get list(): string {
    return this.effect.list;
  }

  rule(): string {
    if (this.kind === "name") return (this.effect.subdomains ? "*." : "") + nameToText(this.name);
    return this.kind === "network" ? networkToText(this.network) : this.text;
  }
}

export class ListMatcher {
  readonly #compiled: CompiledLists;
  readonly #names: Table;
  readonly #networks: Table;
  readonly #expressions: Expressions | undefined;
  readonly #expressionEffects: Uint16Array[];
  readonly #ranked: Ranked[];
  readonly #found: Uint16Array;
  /** For each kin, whether a `$badfilter` is in force on the target being weighed. */
  readonly #cancelled: Uint8Array;
  readonly #key = new Key();
  readonly #best = new Best();

  constructor(compiled: CompiledLists) {
    const { effects, expressions } = compiled;
    const kins = new Map<string, number>();
    this.#compiled = compiled;
    this.#names = new Table(compiled.names);
    this.#networks = new Table(compiled.networks);
    this.#expressions =
      expressions.length > 0 ? new Expressions(expressions.map((each) => each.expression)) : undefined;
    this.#expressionEffects = expressions.map((each) => Uint16Array.from(each.effects));
    this.#found = new Uint16Array(effects.length);
    this.#cancelled = new Uint8Array(effects.length);
    this.#ranked = effects.map((effect, id) => {
      const likeness = JSON.stringify({ ...effect, list: "", schedule: "", cancels: false });
      const kin = kins.get(likeness) ?? id;
      kins.set(likeness, kin);
      const excepted = effect.exceptDomains.map((domain) => [nameFromText(domain), true] as const);
      const rank = (effect.important ? 3 : 1) + (effect.action === "allow" ? 1 : 0);
      return { effect, rank, kin, exceptions: excepted.length > 0 ? new NameMap(excepted) : undefined };
    });
  }

  select(applies: (list: string, schedule: string | undefined) => boolean): Selection {
    const { effects, networkEffects, expressions } = this.#compiled;
    const active = Uint8Array.from(effects, ({ list, schedule }) => (applies(list, schedule) ? 1 : 0));
    const isActive = (id: number): boolean => active[id] === 1;
    const searched = expressions.some((each) => each.effects.some(isActive)) ? this.#expressions : undefined;
    return {
      hasAddresses: networkEffects.some(isActive),
      matchName: (labels, type) => this.#matchName(active, searched, labels, type),
      matchAddress: (address) => this.#matchAddress(active, address),
    };
  }

  #matchName(
    active: Uint8Array,
    expressions: Expressions | undefined,
    labels: Labels,
    type: number,
  ): Match | undefined {
    const { count, hashes } = labels;
    this.#best.rank = 0;
    for (let suffix = 0; suffix < count; suffix++) {
      if (this.#names.mayHold(hashes[suffix])) this.#trySuffix(active, labels, suffix, type);
    }
    if (expressions !== undefined && count > 0) {
      const matches = expressions.search(labels);
      for (let at = 0; at < matches; at++) this.#tryExpression(active, labels, expressions.matched(at), type);
    }
    return this.#best.rank > 0 ? this.#best : undefined;
  }

  #trySuffix(active: Uint8Array, labels: Labels, suffix: number, type: number): void {
    if (!this.#key.setName(labels, suffix)) return;
    const count = this.#names.find(this.#key, this.#found);
    if (!this.#weigh(active, this.#found, count, labels, suffix, type)) return;
    const start = labels.starts[suffix];
    for (let at = start; at < labels.length; at++) this.#best.name[at - start] = labels.bytes[at];
    this.#best.kind = "name";
  }

  #tryExpression(active: Uint8Array, labels: Labels, id: number, type: number): void {
    const effects = this.#expressionEffects[id];
    if (!this.#weigh(active, effects, effects.length, labels, 0, type)) return;
    const { kind, text } = this.#compiled.expressions[id].expression;
    this.#best.kind = kind;
    this.#best.text = text;
  }

  #matchAddress(active: Uint8Array, address: Address): Match | undefined {
    const { prefixLengths } = this.#compiled;
    const best = this.#best;
    best.rank = 0;
    for (let at = 0; at < prefixLengths.length; at++) {
      const bits = prefixLengths[at];
      // IPv4 is held inside IPv6, but a wide IPv6 network such as `::/8` does not mean to cover it.
      if (bits < IPV4_MAPPED_BITS && isIPv4(address)) break;
      this.#key.setNetwork(address, bits);
      if (!this.#networks.mayHold(this.#key.hash)) continue;
      if (!this.#weigh(active, this.#found, this.#networks.find(this.#key, this.#found), undefined, 0, 0)) continue;
      best.kind = "network";
      best.network.bits = bits;
      for (let word = 0; word < ADDRESS_WORDS; word++)
        best.network.address[word] = address[word] & prefixMask(bits, word);
    }
    return best.rank > 0 ? best : undefined;
  }

  /** Weighs the effects of one target, and returns whether any beat the best so far. */
  #weigh(
    active: Uint8Array,
    ids: Uint16Array,
    count: number,
    labels: Labels | undefined,
    suffix: number,
    type: number,
  ): boolean {
    const best = this.#best;
    const before = best.rank;
    for (let at = 0; at < count; at++) {
      const { effect, kin } = this.#ranked[ids[at]];
      if (effect.cancels) this.#cancelled[kin] |= active[ids[at]];
    }
    for (let at = 0; at < count; at++) {
      const { effect, rank, kin, exceptions } = this.#ranked[ids[at]];
      if (rank <= best.rank || active[ids[at]] === 0 || this.#cancelled[kin] === 1) continue;
      if ((suffix > 0 && !effect.subdomains) || !coversType(effect, type)) continue;
      if (labels !== undefined && exceptions?.closest(labels)) continue;
      best.rank = rank;
      best.effect = effect;
    }
    for (let at = 0; at < count; at++) this.#cancelled[this.#ranked[ids[at]].kin] = 0;
    return best.rank > before;
  }
}

function coversType({ types, exceptTypes }: Effect, type: number): boolean {
  return types.length > 0 ? types.includes(type) : !exceptTypes.includes(type);
}
