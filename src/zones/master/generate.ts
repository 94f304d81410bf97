/** BIND's `$GENERATE`, which repeats one record over a range of numbers. */
import { MAX_NAME_BYTES } from "../../wire/name.ts";
import { expected } from "../../wire/text/words.ts";

const MAX_STEPS = 65_536;
const RADIXES: Record<string, number> = { d: 10, o: 8, x: 16, n: 16 };

/** The numbers in `START-STOP` or `START-STOP/STEP`. */
export function rangeFrom(word: string): number[] {
  const [, start, stop, step = "1"] = /^(\d{1,10})-(\d{1,10})(?:\/([1-9]\d{0,9}))?$/.exec(word) ?? [];
  const length = Math.floor((Number(stop) - Number(start)) / Number(step)) + 1;
  if (!(length > 0)) throw expected("a rising range, such as 1-254 or 0-100/10", word);
  if (length > MAX_STEPS) throw expected(`a range of at most ${MAX_STEPS} steps`, word);
  return Array.from({ length }, (_, index) => Number(start) + index * Number(step));
}

/** Puts the number in place of each `$` and `${OFFSET,WIDTH,BASE}`. `\$` and `$$` are a plain dollar sign. */
export function substitute(template: string, number: number): string {
  return template.replace(/\\.|\$\$|\$(\{[^}]*\}?)?/g, (piece, modifiers: string = "{0}") => {
    if (piece === "$$") return "\\$";
    return piece.startsWith("\\") ? piece : format(number, modifiers);
  });
}

function format(number: number, modifiers: string): string {
  const [, offset, width = "0", base = "d"] = /^\{([+-]?\d{1,10})(?:,(\d+)(?:,([doxXnN]))?)?\}$/.exec(modifiers) ?? [];
  const value = number + Number(offset);
  if (!(value >= 0) || Number(width) > MAX_NAME_BYTES) {
    throw expected(`{OFFSET,WIDTH,BASE}, with a result of 0 or more and a width up to ${MAX_NAME_BYTES}`, modifiers);
  }
  const digits = value.toString(RADIXES[base.toLowerCase()]);
  // Nibbles run backwards, as under ip6.arpa, and their dots count towards the width.
  const nibbles = digits.split("").toReversed().join(".");
  const text = /n/i.test(base) ? nibbles.padEnd(Number(width), ".0") : digits.padStart(Number(width), "0");
  return /[XN]/.test(base) ? text.toUpperCase() : text;
}
