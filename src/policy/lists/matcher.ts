/** Finds the rule that decides a name or an address. Each thread has its own matcher over the shared tables. */
import { type Address, ADDRESS_WORDS, IPV4_MAPPED_BITS, isIPv4, prefixMask } from "../../wire/address.ts";
import type { Labels } from "../../wire/labels.ts";
import { NameMap } from "../../wire/name-map.ts";
import { MAX_NAME_BYTES, nameFromText, nameToText } from "../../wire/name.ts";
import { ClientTest } from "./clients.ts";
import { Expressions } from "./expressions.ts";
import { ListKey } from "./key.ts";
import { survivingRewrites } from "./rewrites.ts";
import { ListTable } from "./table.ts";
import { networkToText } from "./targets.ts";
import type {
  ListAction,
  ListClient,
  CompiledLists,
  Effect,
  Match,
  RuleReply,
  ActiveRules,
  RuleTarget,
} from "./types.ts";

/** An effect, made ready for this thread. */
interface PreparedEffect {
  effect: Effect;
  /** Block, allow, important block, important allow: the higher wins. */
  rank: number;
  /** Shared by effects that differ only in their list, their schedule and `$badfilter`. */
  cancelGroup: number;
  exceptions: NameMap<true> | undefined;
  /** The target of its alias, which is not sent to itself. */
  aliasTarget: NameMap<true> | undefined;
  clients: ClientTest | undefined;
  /** Shared by the effects of one list that are `closest`. */
  zone: number;
}

/** The effects that a lookup heeds. */
interface Search {
  active: Uint8Array;
  expressions: Expressions | undefined;
  /** The client group's name, in lower case. */
  group: string;
}

/** The best rule so far. It keeps a copy of what it matched, so that its text need only be made on demand. */
class BestMatch implements Match {
  rank = 0;
  // No caller sees this before a rule has been put in it.
  effect = {} as Effect;
  kind: RuleTarget["kind"] = "name";
  text = "";
  /** The effects met so far that have a reply or are about rewrites. */
  applied: Effect[] = [];
  readonly name = new Uint8Array(MAX_NAME_BYTES);
  readonly network = { address: new Int32Array(ADDRESS_WORDS), bits: 0 };

  get action(): ListAction {
    return this.effect.action;
  }

  get list(): string {
    return this.effect.list;
  }

  get replies(): RuleReply[] {
    const { effect } = this;
    const adds = (other: Effect): boolean =>
      other === effect || !!other.rewrites || !!(effect.closest && other.closest && other.list === effect.list);
    return this.applied.filter(adds).flatMap(({ reply }) => reply ?? []);
  }

  rule(): string {
    if (this.kind === "name") return (this.effect.subdomains ? "*." : "") + nameToText(this.name);
    return this.kind === "network" ? networkToText(this.network) : this.text;
  }
}

export class ListMatcher {
  readonly #compiled: CompiledLists;
  readonly #names: ListTable;
  readonly #networks: ListTable;
  readonly #expressions: Expressions | undefined;
  readonly #expressionEffects: Uint16Array[];
  readonly #effects: PreparedEffect[];
  readonly #found: Uint16Array;
  /** For each cancel group, whether a `$badfilter` is in force on the target at hand. */
  readonly #cancelled: Uint8Array;
  /** For each zone, the last lookup in which one of its rules hid the broader ones. */
  readonly #settledIn: Float64Array;
  #lookups = 0;
  #client: ListClient | undefined = undefined;
  #clientTests = 0;
  readonly #key = new ListKey();
  readonly #best = new BestMatch();

  constructor(compiled: CompiledLists) {
    const { effects, expressions } = compiled;
    const cancelGroups = new Map<string, number>();
    this.#compiled = compiled;
    this.#names = new ListTable(compiled.names);
    this.#networks = new ListTable(compiled.networks);
    this.#expressions =
      expressions.length > 0 ? new Expressions(expressions.map((each) => each.expression)) : undefined;
    this.#expressionEffects = expressions.map((each) => Uint16Array.from(each.effects));
    this.#found = new Uint16Array(effects.length);
    this.#cancelled = new Uint8Array(effects.length);
    this.#settledIn = new Float64Array(effects.length);
    const zones = new Map<string, number>();
    this.#effects = effects.map((effect, id) => {
      const identity = JSON.stringify({ ...effect, list: "", schedule: "", cancels: false, inAllowList: undefined });
      const excepted = effect.exceptDomains.map((domain) => [nameFromText(domain), true] as const);
      const rank = (effect.important ? 3 : 1) + (effect.action === "allow" ? 1 : 0);
      const { reply, clients, list } = effect;
      return {
        effect,
        rank,
        cancelGroup: cancelGroups.getOrInsert(identity, id),
        exceptions: excepted.length > 0 ? new NameMap(excepted) : undefined,
        aliasTarget: reply?.kind === "alias" ? new NameMap([[nameFromText(reply.target), true] as const]) : undefined,
        clients: clients && new ClientTest(clients),
        zone: zones.getOrInsert(list, id),
      };
    });
  }

  select(applies: (list: string, schedule: string | undefined) => boolean, groupName: string = ""): ActiveRules {
    const { effects, networkEffects, expressions } = this.#compiled;
    const searchFor = (wanted: (effect: Effect) => unknown): Search => {
      const active = Uint8Array.from(effects, (each) => (wanted(each) && applies(each.list, each.schedule) ? 1 : 0));
      const searched = expressions.some((each) => each.effects.some((id) => active[id] === 1));
      return { active, expressions: searched ? this.#expressions : undefined, group: groupName.toLowerCase() };
    };
    const usual = searchFor((effect) => !effect.rewrites);
    const rewrites = searchFor((effect) => effect.rewrites);
    const allowLists = searchFor((effect) => !effect.rewrites && (effect.inAllowList || effect.cancels));
    const matchName: ActiveRules["matchName"] = (labels, type, client) => this.#matchName(usual, labels, type, client);
    const matchQuestion: ActiveRules["matchQuestion"] = (labels, type, client) =>
      this.#matchRewrite(rewrites, allowLists, labels, type, client) ?? matchName(labels, type, client);
    return {
      hasAddresses: networkEffects.some((id) => usual.active[id] === 1),
      matchQuestion: rewrites.active.includes(1) ? matchQuestion : matchName,
      matchName,
      matchAddress: (address, client) => this.#matchAddress(usual, address, client),
      clientTests: () => this.#clientTests,
    };
  }

  /** As in AdGuard Home, rewrites add up, and outrank all but the rules of an allow list. */
  #matchRewrite(
    rewrites: Search,
    allowLists: Search,
    labels: Labels,
    type: number,
    client?: ListClient,
  ): Match | undefined {
    if (this.#matchName(rewrites, labels, type, client) === undefined) return undefined;
    const kept = survivingRewrites(this.#best.applied);
    if (kept.length === 0 || this.#matchName(allowLists, labels, type, client) !== undefined) return undefined;
    // An exception may have outranked the rule to report, so that is looked up alone.
    const active = new Uint8Array(rewrites.active.length);
    active[this.#compiled.effects.indexOf(kept[0])] = 1;
    const match = this.#matchName({ ...rewrites, active }, labels, type, client);
    this.#best.applied = kept;
    return match;
  }

  #begin(client: ListClient | undefined): void {
    this.#lookups++;
    this.#client = client;
    this.#best.rank = 0;
    if (this.#best.applied.length > 0) this.#best.applied = [];
  }

  #matchName(search: Search, labels: Labels, type: number, client: ListClient | undefined): Match | undefined {
    const { count, hashes } = labels;
    const { expressions } = search;
    this.#begin(client);
    for (let suffix = 0; suffix < count; suffix++) {
      if (this.#names.mayHold(hashes[suffix])) this.#trySuffix(search, labels, suffix, type);
    }
    if (expressions !== undefined && count > 0) {
      const matches = expressions.search(labels);
      for (let at = 0; at < matches; at++) this.#tryExpression(search, labels, expressions.matched(at), type);
    }
    return this.#best.rank > 0 ? this.#best : undefined;
  }

  #trySuffix(search: Search, labels: Labels, suffix: number, type: number): void {
    if (!this.#key.setName(labels, suffix)) return;
    const count = this.#names.find(this.#key, this.#found);
    if (!this.#applyEffects(search, this.#found, count, labels, suffix, type)) return;
    const start = labels.starts[suffix];
    for (let at = start; at < labels.length; at++) this.#best.name[at - start] = labels.bytes[at];
    this.#best.kind = "name";
  }

  #tryExpression(search: Search, labels: Labels, id: number, type: number): void {
    const effects = this.#expressionEffects[id];
    if (!this.#applyEffects(search, effects, effects.length, labels, 0, type)) return;
    const { kind, text } = this.#compiled.expressions[id].expression;
    this.#best.kind = kind;
    this.#best.text = text;
  }

  #matchAddress(search: Search, address: Address, client: ListClient | undefined): Match | undefined {
    const { prefixLengths } = this.#compiled;
    const best = this.#best;
    this.#begin(client);
    for (let at = 0; at < prefixLengths.length; at++) {
      const bits = prefixLengths[at];
      // IPv4 is held inside IPv6, but a wide IPv6 network such as `::/8` does not mean to cover it.
      if (bits < IPV4_MAPPED_BITS && isIPv4(address)) break;
      this.#key.setNetwork(address, bits);
      if (!this.#networks.mayHold(this.#key.hash)) continue;
      if (!this.#applyEffects(search, this.#found, this.#networks.find(this.#key, this.#found), undefined, 0, 0))
        continue;
      best.kind = "network";
      best.network.bits = bits;
      for (let word = 0; word < ADDRESS_WORDS; word++)
        best.network.address[word] = address[word] & prefixMask(bits, word);
    }
    return best.rank > 0 ? best : undefined;
  }

  /** Applies the effects of one target, and returns whether any beat the best so far. */
  #applyEffects(
    { active, group }: Search,
    ids: Uint16Array,
    count: number,
    labels: Labels | undefined,
    suffix: number,
    type: number,
  ): boolean {
    const best = this.#best;
    const before = best.rank;
    for (let at = 0; at < count; at++) {
      const { effect, cancelGroup } = this.#effects[ids[at]];
      if (effect.cancels) this.#cancelled[cancelGroup] |= active[ids[at]];
    }
    for (let at = 0; at < count; at++) {
      const { effect, rank, cancelGroup, exceptions, aliasTarget, clients, zone } = this.#effects[ids[at]];
      if (active[ids[at]] === 0 || this.#cancelled[cancelGroup] === 1) continue;
      if (effect.closest && this.#settledIn[zone] === this.#lookups) continue;
      if ((suffix > 0 ? !effect.subdomains : effect.belowOnly) || !coversType(effect, type)) continue;
      if (labels !== undefined && (exceptions?.closest(labels) || aliasTarget?.get(labels))) continue;
      if (clients !== undefined && !this.#coversClient(clients, group)) continue;
      if (effect.reply !== undefined || effect.rewrites) best.applied.push(effect);
      if (rank <= best.rank) continue;
      best.rank = rank;
      best.effect = effect;
    }
    for (let at = 0; at < count; at++) {
      const { effect, cancelGroup, zone } = this.#effects[ids[at]];
      this.#cancelled[cancelGroup] = 0;
      // A listed name also hides a wildcard above it from the names below it (RFC 4592 §3.3.1).
      if (effect.closest && active[ids[at]] === 1 && (suffix > 0 || !effect.belowOnly))
        this.#settledIn[zone] = this.#lookups;
    }
    return best.rank > before;
  }

  #coversClient(clients: ClientTest, group: string): boolean {
    this.#clientTests++;
    return this.#client !== undefined && clients.covers(this.#client, group);
  }
}

function coversType({ types, exceptTypes }: Effect, type: number): boolean {
  return types.length > 0 ? types.includes(type) : !exceptTypes.includes(type);
}
