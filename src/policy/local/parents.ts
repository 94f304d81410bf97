/** NXDOMAIN denies every name below too (RFC 8020 §2), so the parents of the operator's own names must exist. */
import type { Config } from "../../config/schema.ts";
import { Answer, Source } from "../../query/answer.ts";
import { Canned } from "../../query/canned.ts";
import type { Query } from "../../query/query.ts";
import type { Resolver } from "../../query/resolver.ts";
import { type Judge, judged, type Stage } from "../../query/stage.ts";
import { readU16, writeU16 } from "../../wire/bytes.ts";
import { Flag, flagsOf, Header, Rcode } from "../../wire/header.ts";
import { Labels } from "../../wire/labels.ts";
import { NameMap } from "../../wire/name-map.ts";
import { type Name, nameFromText } from "../../wire/name.ts";
import { RecordType } from "../../wire/types.ts";
import type { Zones } from "../../zones/zones.ts";
import type { Condition } from "../rules/condition.ts";
import type { Rule } from "../rules/load.ts";
import type { LocalNames } from "./load.ts";
import { LOOPBACK_REVERSE } from "./reserved.ts";

const NO_DATA = new Canned({ source: Source.Local, ttl: 60 });

export interface NameSources {
  config: Config;
  localNames: LocalNames;
  routing: { forwarded: [Name, number][] };
  rules: Rule[];
}

/** The names that the configuration answers for, or gives servers of their own. */
export function ownNames({ config, localNames, routing, rules }: NameSources, zones: Zones): Name[] {
  const { portals, hosts, cloaks, cloakReverse } = localNames;
  const behindZones = [
    ...[...portals, ...hosts, ...cloakReverse].map(({ name }) => name),
    ...cloaks.flatMap(({ pattern: { kind, text } }) =>
      kind === "exact" || kind === "suffix" ? nameFromText(text) : [],
    ),
    ...routing.forwarded.map(([domain]) => domain),
    ...(config.block_special_use || config.block_undelegated ? LOOPBACK_REVERSE.map(nameFromText) : []),
  ];
  const labels = new Labels();
  return [
    ...rules.flatMap(({ action, condition }) =>
      action.kind === "addresses" || action.kind === "alias" || action.kind === "forward" ? hostsIn(condition) : [],
    ),
    ...config.zone.map(({ origin }) => origin),
    ...behindZones.filter((name) => zones.closest(labels.read(name)) === undefined),
  ];
}

export function hostsIn(condition: Condition): Name[] {
  if (condition.kind === "hostIn") return condition.names;
  const joins = condition.kind === "operation" && (condition.operator === "and" || condition.operator === "or");
  return joins ? condition.operands.flatMap(hostsIn) : [];
}

export function parentsStage(names: Name[]): Stage {
  return names.length > 0 && ((next) => new Parents(names, next));
}

class Parents implements Resolver, Judge {
  readonly #names = new NameMap<true>();
  readonly #parents = new NameMap<true>();

  constructor(
    names: Name[],
    private readonly next: Resolver,
  ) {
    const labels = new Labels();
    for (const name of names) {
      this.#names.set(name, true);
      labels.read(name);
      for (let suffix = 1; suffix < labels.count && !this.#parents.get(labels, suffix); suffix++)
        this.#parents.set(labels.suffix(suffix), true);
    }
  }

  resolve(query: Query): Answer | PromiseLike<Answer> {
    const answer = this.next.resolve(query);
    if (answer instanceof Answer && answer.rcode !== Rcode.NxDomain) return answer;
    return this.#exists(query) ? judged(this, query, answer) : answer;
  }

  /** A DS query is answered by the parent's servers, which may never have heard of the name itself. */
  #exists({ labels, type }: Query): boolean {
    return (this.#parents.get(labels) ?? (type === RecordType.DS && this.#names.get(labels))) === true;
  }

  judge(query: Query, answer: Answer): Answer {
    // After an alias, the code speaks of its target (RFC 6604 §3).
    if (answer.rcode !== Rcode.NxDomain || readU16(answer.bytes, Header.Answers) > 0) return answer;
    if (answer.source === Source.Blocked) return answer;
    query.trace?.("local", "the name exists, since the configuration has names at or below it");
    // An upstream's proofs would say the opposite. A zone's SOA suits either denial.
    if (answer.isRemote) return NO_DATA.answer(query);
    const noData = Answer.of(answer.message, answer.source);
    writeU16(noData.bytes, Header.Flags, flagsOf(answer.bytes) & ~Flag.RcodeMask);
    return noData;
  }
}
