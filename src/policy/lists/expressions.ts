/** Which wildcards and regexes a name matches. Trying them is slow, so each thread remembers the outcome by name. */
import { readU32 } from "../../wire/bytes.ts";
import type { Labels } from "../../wire/labels.ts";
import { Regex } from "../regex.ts";
import { DottedName, Glob, pairsIn } from "./glob.ts";
import type { Expression } from "./types.ts";

const SLOTS = 1 << 17;
const PROBES = 4;
const MEMO_WORDS = 1 << 19;
/** A record holds the name's length, the count of matches, the name in words of four bytes, then the matches. */
const HEADER_WORDS = 2;

/** A list's regex, which is searched only in names that have the character pairs of its literals. */
export class NameRegex {
  readonly regex: Regex;
  readonly #pairs: number[];

  constructor(source: string) {
    // Names come in lower case, and ignoring case would hide the literals.
    this.regex = new Regex(source, /[A-Z]/.test(source.replaceAll(/\\./g, "")));
    this.#pairs = this.regex.required.flatMap((set) => (set.length === 1 ? pairsIn([...set[0]]) : []));
  }

  matches(name: DottedName): boolean {
    return name.hasPairs(this.#pairs) && this.regex.matches(name.toString());
  }
}

export class Expressions {
  readonly #tests: { id: number; test: Glob | NameRegex }[];
  readonly #dotted = new DottedName();
  /** Where records start; 0 for none. */
  readonly #slots = new Int32Array(SLOTS);
  readonly #memo = new Int32Array(MEMO_WORDS);
  #end = 1;
  #matchesAt = 0;

  constructor(expressions: Expression[]) {
    this.#tests = expressions.flatMap((expression, id) => {
      const tests =
        expression.kind === "regex"
          ? [new NameRegex(expression.source)]
          : expression.globs.map((glob) => new Glob(glob));
      return tests.map((test) => ({ id, test }));
    });
  }

  /** Returns the count of matches, which `matched` then gives one by one. */
  search(labels: Labels): number {
    const hash = labels.hashes[0];
    // When every slot is taken, the high bits of the hash choose which to reuse.
    let free = (hash + (hash >>> 30)) & (SLOTS - 1);
    for (let probe = 0; probe < PROBES; probe++) {
      const slot = (hash + probe) & (SLOTS - 1);
      const record = this.#slots[slot];
      if (record === 0) {
        free = slot;
        break;
      }
      if (this.#holds(record, labels)) return this.#open(record);
    }
    return this.#open(this.#remember(labels, free));
  }

  matched(index: number): number {
    return this.#memo[this.#matchesAt + index];
  }

  #open(record: number): number {
    this.#matchesAt = record + HEADER_WORDS + nameWords(this.#memo[record]);
    return this.#memo[record + 1];
  }

  #holds(record: number, labels: Labels): boolean {
    const memo = this.#memo;
    if (memo[record] !== labels.length) return false;
    const { bytes } = labels;
    const first = record + HEADER_WORDS;
    const last = nameWords(labels.length) - 1;
    for (let word = 0; word < last; word++) if (memo[first + word] !== (readU32(bytes, 4 * word) | 0)) return false;
    return memo[first + last] === lastWordOf(labels);
  }

  #remember(labels: Labels, slot: number): number {
    const memo = this.#memo;
    const words = nameWords(labels.length);
    if (this.#end + HEADER_WORDS + words + this.#tests.length > MEMO_WORDS) {
      this.#slots.fill(0);
      this.#end = 1;
      slot = labels.hashes[0] & (SLOTS - 1);
    }
    const record = this.#end;
    const first = record + HEADER_WORDS + words;
    let end = first;
    const name = this.#dotted.read(labels);
    const tests = this.#tests;
    for (let at = 0; at < tests.length; at++) if (tests[at].test.matches(name)) memo[end++] = tests[at].id;
    memo[record] = labels.length;
    memo[record + 1] = end - first;
    for (let word = 0; word < words - 1; word++) memo[record + HEADER_WORDS + word] = readU32(labels.bytes, 4 * word);
    memo[first - 1] = lastWordOf(labels);
    this.#end = end;
    return (this.#slots[slot] = record);
  }
}

/** Enough for all but the name's final zero. */
function nameWords(length: number): number {
  return (length + 2) >> 2;
}

/** It stops at the name's end, past which a longer name may have left bytes. */
function lastWordOf({ bytes, length }: Labels): number {
  let word = 0;
  for (let at = 4 * (nameWords(length) - 1); at < length - 1; at++) word = (word << 8) | bytes[at];
  return word;
}
