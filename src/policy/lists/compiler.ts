/** Reads lists into the structure that workers share. */
import { messageOf } from "../../system/errors.ts";
import { Labels } from "../../wire/labels.ts";
import { MAX_NAME_BYTES } from "../../wire/name.ts";
import { NameRegex } from "./expressions.ts";
import { ListKey } from "./key.ts";
import { readList } from "./read.ts";
import { LineParser } from "./syntax.ts";
import { ListTableBuilder } from "./table-builder.ts";
import {
  type CompiledLists,
  type Effect,
  type Expression,
  type ListReport,
  type ListSpec,
  type ListRule,
} from "./types.ts";

const MAX_RULES = 20_000_000;
const MAX_EFFECTS = 0xffff;
const MAX_EXPRESSIONS = 10_000;
const MAX_REGEX_SIZE = 1000;
const MAX_TOTAL_REGEX_SIZE = 20_000;
const MAX_SKIPS_KEPT = 100;
const MAX_QUOTED_LENGTH = 200;
const DOT = 0x2e;

export function compileLists(specs: ListSpec[], schedules: string[]): CompiledLists {
  const compiler = new Compiler();
  const reports = specs.map((spec) => {
    const parser = new LineParser(spec, schedules);
    const report: ListReport = { name: spec.name, loaded: 0, skipped: 0, skips: [], errors: [] };
    report.errors = readList(spec, (text, file, line) => {
      try {
        for (const rule of parser.parse(text, line)) {
          compiler.add(rule);
          report.loaded++;
        }
      } catch (error) {
        if (++report.skipped > MAX_SKIPS_KEPT) return;
        report.skips.push({ file, line, text: excerptOf(text), reason: excerptOf(messageOf(error)) });
      }
    });
    return report;
  });
  return compiler.finish(reports);
}

/** Lists are untrusted and their lines are printed in terminals, so control characters are replaced. */
export function excerptOf(text: string): string {
  return text.trim().slice(0, MAX_QUOTED_LENGTH).replaceAll("\t", " ").replaceAll(/\p{C}/gu, "?");
}

class Compiler {
  readonly #names = new ListTableBuilder();
  readonly #networks = new ListTableBuilder();
  readonly #prefixLengths = new Set<number>();
  readonly #networkEffects = new Set<number>();
  readonly #expressions = new Map<string, { expression: Expression; effects: number[] }>();
  readonly #effects: Effect[] = [];
  readonly #effectIds = new Map<string, number>();
  #lastEffect: Effect | undefined;
  #lastEffectId = 0;
  #rules = 0;
  #regexSize = 0;
  readonly #wire = Buffer.alloc(MAX_NAME_BYTES);
  readonly #labels = new Labels();
  readonly #key = new ListKey();

  add({ target, effect }: ListRule): void {
    if (++this.#rules > MAX_RULES) throw new Error(`the lists have over ${MAX_RULES} rules`);
    const id = this.#idOf(effect);
    if (target.kind === "name") this.#addName(target.text, id);
    else if (target.kind === "network") {
      this.#key.setNetwork(target.network.address, target.network.bits);
      this.#networks.add(this.#key, id);
      this.#prefixLengths.add(target.network.bits);
      this.#networkEffects.add(id);
    } else this.#addExpression(target, id);
  }

  finish(reports: ListReport[]): CompiledLists {
    return {
      reports,
      effects: this.#effects,
      names: this.#names.finish(),
      networks: this.#networks.finish(),
      prefixLengths: [...this.#prefixLengths].toSorted((a, b) => b - a),
      networkEffects: [...this.#networkEffects],
      expressions: [...this.#expressions.values()],
    };
  }

  #idOf(effect: Effect): number {
    if (effect === this.#lastEffect) return this.#lastEffectId;
    const text = JSON.stringify(effect);
    let id = this.#effectIds.get(text);
    if (id === undefined) {
      if (this.#effects.length === MAX_EFFECTS) throw new Error(`the lists have over ${MAX_EFFECTS} sets of modifiers`);
      id = this.#effects.push(effect) - 1;
      this.#effectIds.set(text, id);
    }
    this.#lastEffect = effect;
    return (this.#lastEffectId = id);
  }

  /** The text is a sound host name, so each dot need only become the length of the label after it. */
  #addName(text: string, effect: number): void {
    const wire = this.#wire;
    let label = 0;
    for (let at = 1; at <= text.length + 1; at++) {
      wire[at] = at > text.length ? DOT : text.charCodeAt(at - 1);
      if (wire[at] !== DOT) continue;
      wire[label] = at - label - 1;
      label = at;
    }
    wire[label] = 0;
    this.#key.setName(this.#labels.read(wire), 0);
    this.#names.add(this.#key, effect);
  }

  #addExpression(expression: Expression, effect: number): void {
    const known = this.#expressions.get(expression.text);
    if (known !== undefined) {
      if (!known.effects.includes(effect)) known.effects.push(effect);
      return;
    }
    if (this.#expressions.size === MAX_EXPRESSIONS) {
      throw new Error(`the lists have over ${MAX_EXPRESSIONS} wildcards and regexes`);
    }
    const size = expression.kind === "regex" ? new NameRegex(expression.source).regex.size : 0;
    if (size > MAX_REGEX_SIZE) throw new Error(`the regex compiles to over ${MAX_REGEX_SIZE} instructions`);
    if (this.#regexSize + size > MAX_TOTAL_REGEX_SIZE) {
      throw new Error(`the lists' regexes compile to over ${MAX_TOTAL_REGEX_SIZE} instructions in all`);
    }
    this.#regexSize += size;
    this.#expressions.set(expression.text, { expression, effects: [effect] });
  }
}
