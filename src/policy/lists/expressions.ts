/** Which wildcards and regexes a name matches. Trying them is slow, so each thread remembers the outcome by name. */
import type { Labels } from "../../wire/labels.ts";
import { DottedName, Glob } from "./glob.ts";
import { regexSet } from "./regex.ts";
import type { Expression } from "./types.ts";

const SLOTS = 1 << 17;
const PROBES = 4;
const MEMO_WORDS = 1 << 19;
/** A record holds the name's length, the count of matches, the name in words of four bytes, then the matches. */
const HEADER_WORDS = 2;

export class Expressions {
  readonly #globs: { id: number; glob: Glob }[] = [];
  readonly #regexIds: number[] = [];
  readonly #searchRegexes: ((text: string) => number[]) | undefined;
  readonly #dotted = new DottedName();
  /** Where records start; 0 for none. */
  readonly #slots = new Int32Array(SLOTS);
  readonly #memo = new Int32Array(MEMO_WORDS);
  #end = 1;
  #matchesAt = 0;

  constructor(expressions: Expression[]) {
    const sources: string[] = [];
    expressions.forEach((expression, id) => {
      if (expression.kind === "globs")
        this.#globs.push(...expression.globs.map((glob) => ({ id, glob: new Glob(glob) })));
      else {
        sources.push(expression.source);
        this.#regexIds.push(id);
      }
    });
    this.#searchRegexes = sources.length > 0 ? regexSet(sources) : undefined;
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
    for (let word = nameWords(labels.length) - 1; word >= 0; word--) {
      if (memo[record + HEADER_WORDS + word] !== wordOf(labels, word)) return false;
    }
    return true;
  }

  #remember(labels: Labels, slot: number): number {
    const memo = this.#memo;
    const words = nameWords(labels.length);
    if (this.#end + HEADER_WORDS + words + this.#globs.length + this.#regexIds.length > MEMO_WORDS) {
      this.#slots.fill(0);
      this.#end = 1;
      slot = labels.hashes[0] & (SLOTS - 1);
    }
    const record = this.#end;
    const first = record + HEADER_WORDS + words;
    let end = first;
    const name = this.#dotted.read(labels);
    const globs = this.#globs;
    for (let at = 0; at < globs.length; at++) if (globs[at].glob.matches(name)) memo[end++] = globs[at].id;
    if (this.#searchRegexes !== undefined) {
      for (const found of this.#searchRegexes(name.toString())) memo[end++] = this.#regexIds[found];
    }
    memo[record] = labels.length;
    memo[record + 1] = end - first;
    for (let word = 0; word < words; word++) memo[record + HEADER_WORDS + word] = wordOf(labels, word);
    this.#end = end;
    return (this.#slots[slot] = record);
  }
}

/** The name's final zero says nothing, and is left out. */
function nameWords(length: number): number {
  return (length + 2) >> 2;
}

/** Four bytes of a name. The last word overlaps the one before, or repeats a byte, so as not to read past the end. */
function wordOf({ bytes, length }: Labels, word: number): number {
  const at = Math.max(0, Math.min(4 * word, length - 5));
  return bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[Math.min(at + 3, length - 1)] << 24);
}
