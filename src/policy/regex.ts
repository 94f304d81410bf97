/** Regular expressions for lists and rules, on RE2, whose time is linear in the text. */
import type * as Engine from "re2js";

/** The library's tree of the literals that a match must contain. It is not part of its documented interface. */
interface Prefilter {
  type: number;
  str: string;
  subs: Prefilter[];
}

const LITERAL = 1;
const ALL_OF = 2;
const ANY_OF = 3;

export class Regex {
  readonly #program: Engine.RE2JS;
  /** The count of instructions, which bounds the work for each character. */
  readonly size: number;
  /** A match contains a literal from each of these sets, so most names can be ruled out without a search. */
  readonly required: string[][];

  /** Throws if the source is not in RE2's syntax. */
  constructor(source: string, ignoresCase: boolean = false) {
    // Loaded on first use, since most configurations have no regex. `require` has no types of its own.
    const { RE2JS } = require("re2js") as typeof Engine;
    this.#program = RE2JS.compile(source, ignoresCase ? RE2JS.CASE_INSENSITIVE : 0);
    this.size = this.#program.programSize();
    // The library declares its prefilter without a type.
    this.required = requiredBy(this.#program.re2().prefilter as Prefilter | null);
  }

  /** It is unanchored. Unlike `test`, `find` builds no automaton, which could grow to megabytes for each regex. */
  matches(text: string): boolean {
    return this.#program.matcher(text).find();
  }
}

function requiredBy(prefilter: Prefilter | null): string[][] {
  if (prefilter?.type === LITERAL) return [[prefilter.str]];
  if (prefilter?.type === ALL_OF) return prefilter.subs.flatMap(requiredBy);
  const branches = prefilter?.type === ANY_OF ? prefilter.subs.map(requiredBy) : [];
  return branches.length > 0 && branches.every((sets) => sets.length > 0) ? [branches.flatMap(([set]) => set)] : [];
}
