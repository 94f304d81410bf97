/** Globs over a whole name, matched in one pass with no backtracking. */
import type { Labels } from "../../wire/labels.ts";
import { MAX_NAME_BYTES } from "../../wire/name.ts";

const DOT = 0x2e;
/** Stands for every byte that a pattern cannot spell, and for a dot inside a label. */
const ODD = 0x7f;
const ALPHABET = 0x80;
const WORD_BITS = 32;

/** A 10-bit hash of two neighbouring characters. */
function pairOf(first: number, second: number): number {
  return ((first & 31) << 5) | (second & 31);
}

/** The pairs of plain characters in a run of tokens. A name that lacks one of them cannot match. */
export function pairsIn(tokens: string[]): number[] {
  return tokens.slice(1).flatMap((token, at) => {
    const pair = tokens[at] + token;
    return /^[^*?]{2}$/.test(pair) ? pairOf(pair.charCodeAt(0), pair.charCodeAt(1)) : [];
  });
}

/** A name as ASCII text with no final dot. One can be reused, so that a lookup allocates nothing. */
export class DottedName {
  readonly bytes = Buffer.alloc(MAX_NAME_BYTES);
  length = 0;
  /** A bit for each pair of characters in the name, by which most patterns are ruled out unread. */
  readonly #pairs = new Int32Array(WORD_BITS);

  read(labels: Labels): this {
    this.length = Math.max(0, labels.length - 2);
    for (let at = 0; at < this.length; at++) {
      const byte = labels.bytes[at + 1];
      this.bytes[at] = byte === DOT || byte > ODD || byte < 0x20 ? ODD : byte;
    }
    for (let label = 1; label < labels.count; label++) this.bytes[labels.starts[label] - 1] = DOT;
    this.#pairs.fill(0);
    for (let at = 1; at < this.length; at++) {
      const pair = pairOf(this.bytes[at - 1], this.bytes[at]);
      this.#pairs[pair >> 5] |= 1 << pair;
    }
    return this;
  }

  hasPairs(pairs: number[]): boolean {
    for (let at = 0; at < pairs.length; at++) if ((this.#pairs[pairs[at] >> 5] & (1 << pairs[at])) === 0) return false;
    return true;
  }

  toString(): string {
    return this.bytes.toString("latin1", 0, this.length);
  }
}

const state = new Int32Array(Math.ceil((MAX_NAME_BYTES + 1) / WORD_BITS));

/** Shift-and matching: bit `n` of the state is set while the first `n` steps of the glob fit the text so far. */
export class Glob {
  readonly #steps: number;
  readonly #words: number;
  /** For each character, the bits that it can move on to. */
  readonly #enters: Int32Array;
  /** The bits that a `*` follows, which any character keeps. */
  readonly #stays: Int32Array;
  readonly #pairs: number[];

  constructor(glob: string) {
    const tokens = glob.match(/\\.|\[(?:\\.|[^\]\\])*\]|./g) ?? [];
    this.#steps = tokens.filter((token) => token !== "*").length;
    if (this.#steps > MAX_NAME_BYTES) throw new Error("the pattern is longer than any name");
    this.#words = Math.floor(this.#steps / WORD_BITS) + 1;
    this.#enters = new Int32Array(ALPHABET * this.#words);
    this.#stays = new Int32Array(this.#words);
    this.#pairs = pairsIn(tokens);
    let step = 0;
    for (const token of tokens) {
      if (token === "*") this.#stays[step >> 5] |= 1 << step;
      else {
        step++;
        for (const code of charactersOf(token)) this.#enters[code * this.#words + (step >> 5)] |= 1 << step;
      }
    }
  }

  matches(name: DottedName): boolean {
    const { bytes, length } = name;
    if (!name.hasPairs(this.#pairs) || length < this.#steps) return false;
    const words = this.#words;
    for (let word = 0; word < words; word++) state[word] = word === 0 ? 1 : 0;
    for (let at = 0; at < length; at++) {
      let carry = 0;
      let alive = 0;
      for (let word = 0; word < words; word++) {
        const bits = state[word];
        alive |= state[word] =
          (((bits << 1) | carry) & this.#enters[bytes[at] * words + word]) | (bits & this.#stays[word]);
        carry = bits >>> 31;
      }
      if (alive === 0) return false;
    }
    return (state[words - 1] & (1 << this.#steps)) !== 0;
  }
}

const EVERY_CHARACTER = Array.from({ length: ALPHABET }, (_, code) => code);

function charactersOf(token: string): number[] {
  if (token === "?") return EVERY_CHARACTER;
  if (token === "[" || token === "\\") throw new Error(`the pattern has an unfinished '${token}'`);
  if (!token.startsWith("[")) return [token.charCodeAt(token.length - 1)];
  const negated = token[1] === "^";
  const ranges = [...token.slice(negated ? 2 : 1, -1).matchAll(/\\?(.)(?:-\\?(.))?/g)].map(([, low, high = low]) => [
    low.charCodeAt(0),
    high.charCodeAt(0),
  ]);
  if (ranges.length === 0 || ranges.some(([low, high]) => low > high)) throw new Error(`${token} is an empty range`);
  return EVERY_CHARACTER.filter((code) => ranges.some(([low, high]) => code >= low && code <= high) !== negated);
}
