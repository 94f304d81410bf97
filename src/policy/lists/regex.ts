/** Regular expressions, on an engine whose time is linear in the name. */
import type * as Engine from "re2js";

/** The most memory that a thread's automaton may grow to. */
const AUTOMATON_BYTES = 4 << 20;

/** Loaded on first use, since most lists have no regex. */
function engine(): typeof Engine {
  return require("re2js");
}

/** The count of instructions, which bounds the work for each character. Throws if the regex is not RE2's. */
export function regexSize(source: string): number {
  const { RE2JS } = engine();
  return RE2JS.compile(source, RE2JS.CASE_INSENSITIVE).programSize();
}

/** Gives a function that tells, in one pass, which of the regexes are found in a text. */
export function regexSet(sources: string[]): (text: string) => number[] {
  const { RE2JS, RE2Set } = engine();
  const set = new RE2Set(RE2Set.UNANCHORED, RE2JS.CASE_INSENSITIVE, AUTOMATON_BYTES);
  for (const source of sources) set.add(source);
  set.compile();
  return (text) => set.match(text);
}
