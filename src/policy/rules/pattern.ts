/** `matches`: an unanchored RE2 search, whose time is linear in the text. */
import type * as Engine from "re2js";
import { type HostText, Needle } from "./host-text.ts";

/** The engine's tree of the literals that a match must contain. */
interface Prefilter {
  type: number;
  str: string;
  subs: Prefilter[];
}

const LITERAL = 1;
const ALL_OF = 2;
const ANY_OF = 3;
/** The count of instructions bounds the work for each character. */
const MAX_INSTRUCTIONS = 2000;

export class Pattern {
  readonly #program: Engine.RE2JS;
  /** A match contains a needle from each of these sets. */
  readonly #required: Needle[][];

  /** Throws if the source is not in RE2's syntax. */
  constructor(source: string) {
    // Loaded on first use, since most configurations have no pattern. `require` has no types of its own.
    const { RE2JS } = require("re2js") as typeof Engine;
    this.#program = RE2JS.compile(source);
    if (this.#program.programSize() > MAX_INSTRUCTIONS) throw new Error("the pattern is too large; split it");
    // The engine declares its prefilter without a type.
    this.#required = requiredBy(this.#program.re2().prefilter as Prefilter | null);
  }

  /** Unlike `test`, `find` builds no automaton, which could grow to megabytes. */
  matches(text: string): boolean {
    return this.#program.matcher(text).find();
  }

  matchesHost(host: HostText): boolean {
    const required = this.#required;
    for (let set = 0; set < required.length; set++) if (!containsAny(host, required[set])) return false;
    return this.matches(host.toString());
  }
}

function containsAny(host: HostText, needles: Needle[]): boolean {
  for (let at = 0; at < needles.length; at++) if (host.contains(needles[at])) return true;
  return false;
}

function requiredBy(prefilter: Prefilter | null): Needle[][] {
  if (prefilter?.type === LITERAL) return [[new Needle(prefilter.str)]];
  if (prefilter?.type === ALL_OF) return prefilter.subs.flatMap(requiredBy);
  const branches = prefilter?.type === ANY_OF ? prefilter.subs.map(requiredBy) : [];
  return branches.length > 0 && branches.every((sets) => sets.length > 0) ? [branches.flatMap(([set]) => set)] : [];
}
