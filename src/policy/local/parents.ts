/** NXDOMAIN denies every name below too (RFC 8020 §2), so the parents of the operator's own names must exist. */
import type { Config } from "../../config/schema.ts";
import { Answer, Source } from "../../query/answer.ts";
import type { Query } from "../../query/query.ts";
import type { Resolver } from "../../query/resolver.ts";
import { type AnswerFilter, filtered, type Stage } from "../../query/stage.ts";
import { readU16, writeU16 } from "../../wire/bytes.ts";
import { Flag, flagsOf, Header, Rcode } from "../../wire/header.ts";
import { Labels } from "../../wire/labels.ts";
import { type Name, nameFromText } from "../../wire/name.ts";
import { RecordType } from "../../wire/types.ts";
import { TableBuilder } from "../../zones/table/builder.ts";
import { NONE } from "../../zones/table/layout.ts";
import { RecordTable } from "../../zones/table/table.ts";
import type { Zones } from "../../zones/zones.ts";
import { LOCAL_NODATA } from "../denials.ts";
import type { Condition } from "../rules/condition.ts";
import type { Rule } from "../rules/load.ts";
import { addParents, type ExactTable } from "./exact-builder.ts";
import { recordsIn } from "./exact.ts";
import type { LocalNames } from "./load.ts";
import { LOOPBACK_REVERSE } from "./reserved-domains.ts";

interface NameSources {
  config: Config;
  localNames: LocalNames;
  routing: { forwarded: [Name, number][] };
  rules: Rule[];
}

export interface OwnNames {
  names?: Name[];
  /** These hold their names' parents already. */
  tables?: (ExactTable | undefined)[];
  /** A zone hides what the tables have within it. */
  zones?: Zones;
}

/** The names that the configuration answers for, or gives servers of their own. */
export function ownNames({ config, localNames, routing, rules }: NameSources, zones: Zones): OwnNames {
  const { portals, hosts, cloaks, cloakReverse } = localNames;
  const behindZones = [
    ...cloaks.flatMap(({ pattern: { kind, text } }) =>
      kind === "exact" || kind === "suffix" ? nameFromText(text) : [],
    ),
    ...routing.forwarded.map(([domain]) => domain),
    ...(config.block_special_use || config.block_undelegated ? LOOPBACK_REVERSE.map(nameFromText) : []),
  ];
  const labels = new Labels();
  const names = [
    ...rules.flatMap(({ action, condition }) =>
      action.kind === "addresses" || action.kind === "alias" || action.kind === "forward" ? hostsIn(condition) : [],
    ),
    ...zones.all().map(({ origin }) => origin),
    ...behindZones.filter((name) => zones.closest(labels.read(name)) === undefined),
  ];
  return { names, tables: [portals, hosts, cloakReverse], zones };
}

export function hostsIn(condition: Condition): Name[] {
  if (condition.kind === "hostIn") return condition.names;
  const joins = condition.kind === "operation" && (condition.operator === "and" || condition.operator === "or");
  return joins ? condition.operands.flatMap(hostsIn) : [];
}

export function parentsStage({ names = [], tables = [], zones }: OwnNames): Stage {
  const present = tables.filter((table) => table !== undefined).map(recordsIn);
  return names.length + present.length > 0 && ((next) => new Parents(names, present, zones, next));
}

function tableOf(names: Name[], add: (table: TableBuilder, name: Name) => void): RecordTable {
  const table = new TableBuilder();
  for (const name of names) add(table, name);
  return new RecordTable(table.build());
}

class Parents implements Resolver, AnswerFilter {
  readonly #names: RecordTable;
  readonly #parents: RecordTable;

  constructor(
    names: Name[],
    private readonly tables: RecordTable[],
    private readonly zones: Zones | undefined,
    private readonly next: Resolver,
  ) {
    this.#names = tableOf(names, (table, name) => void table.addName(name));
    this.#parents = tableOf(names, addParents);
  }

  resolve(query: Query): Answer | PromiseLike<Answer> {
    const answer = this.next.resolve(query);
    if (answer instanceof Answer && answer.rcode !== Rcode.NxDomain) return answer;
    return this.#exists(query) ? filtered(this, query, answer) : answer;
  }

  /** A DS query is answered by the parent's servers, which may never have heard of the name itself. */
  #exists({ labels, type }: Query): boolean {
    if (this.#parents.find(labels) !== NONE) return true;
    if (type === RecordType.DS && this.#names.find(labels) !== NONE) return true;
    const { tables } = this;
    for (let i = 0; i < tables.length; i++)
      if (tables[i].find(labels) !== NONE) return this.zones?.closest(labels) === undefined;
    return false;
  }

  filterAnswer(query: Query, answer: Answer): Answer {
    // After an alias, the code speaks of its target (RFC 6604 §3).
    if (answer.rcode !== Rcode.NxDomain || readU16(answer.bytes, Header.Answers) > 0) return answer;
    if (answer.source === Source.Blocked) return answer;
    query.trace?.("local", "the name exists, since the configuration has names at or below it");
    // An upstream's proofs would say the opposite. A zone's SOA suits either denial.
    if (answer.isRemote) return LOCAL_NODATA.answer(query);
    const noData = Answer.of(answer.message, answer.source);
    writeU16(noData.bytes, Header.Flags, flagsOf(answer.bytes) & ~Flag.RcodeMask);
    return noData;
  }
}
