/** Regular expressions, on an engine whose time is linear in the name. */
import type * as Engine from "re2js";
import { type DottedName, pairsIn } from "./glob.ts";

/** The engine's tree of the literals that a match must contain. */
interface Prefilter {
  type: number;
  str: string;
  subs: Prefilter[];
}

const LITERAL = 1;
const ALL_OF = 2;

export class Regex {
  readonly #program: Engine.RE2JS;
  readonly #pairs: number[];
  /** The count of instructions, which bounds the work for each character. */
  readonly size: number;

  /** Throws if the source is not in RE2's syntax. */
  constructor(source: string) {
    // Loaded on first use, since most lists have no regex. `require` has no types of its own.
    const { RE2JS } = require("re2js") as typeof Engine;
    // Names come in lower case, and ignoring case would hide the literals.
    const hasCapitals = /[A-Z]/.test(source.replaceAll(/\\./g, ""));
    this.#program = RE2JS.compile(source, hasCapitals ? RE2JS.CASE_INSENSITIVE : 0);
    this.size = this.#program.programSize();
    // The engine declares its prefilter without a type.
    this.#pairs = literalsOf(this.#program.re2().prefilter as Prefilter | null).flatMap((text) => pairsIn([...text]));
  }

  /** Unlike `test`, `find` builds no automaton, which could grow to megabytes for each regex. */
  matches(name: DottedName): boolean {
    return name.hasPairs(this.#pairs) && this.#program.matcher(name.toString()).find();
  }
}

function literalsOf(prefilter: Prefilter | null): string[] {
  if (prefilter?.type === LITERAL) return [prefilter.str];
  return prefilter?.type === ALL_OF ? prefilter.subs.flatMap(literalsOf) : [];
}
