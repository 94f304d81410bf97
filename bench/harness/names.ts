/** Names shaped like those on blocklists: about 22 characters, two to four labels, in no order. */
import { appendFileSync } from "node:fs";

const SEED = 0x9e3779b9;
const LINES_PER_WRITE = 50_000;

const SYLLABLES = [..."bcdfghjklmnprstvwxyz"].flatMap((consonant) => [..."aeiou"].map((vowel) => consonant + vowel));
const WORDS = "ad ads click track metric pixel stat media cloud shop secure login promo data app web".split(" ");
const HOSTS = "www www www cdn api static img t m events log sync".split(" ");
/** Repeats are weights. */
const SUFFIXES = "com com com com com com net net org ru xyz info top de io cn co.uk com.br online site".split(" ");

/** Marsaglia's xorshift32. Gives whole numbers below `bound`. */
function seededRandom(): (bound: number) => number {
  let state = SEED;
  return (bound) => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) % bound;
  };
}

/** The same names on every run. Each domain spells out its own number, so none repeats or covers another. */
export function* blockedNames(count: number): Generator<string, void> {
  const random = seededRandom();
  const pick = (choices: string[]): string => choices[random(choices.length)];
  const hostLabel = (): string => (random(3) > 0 ? pick(HOSTS) : random(2 ** 32).toString(36));
  for (let number = 0; number < count; number++) {
    const hosts = Array.from({ length: [0, 0, 1, 1, 2][random(5)] }, hostLabel);
    const domain = (random(2) ? pick(WORDS) : pick(SYLLABLES)) + (random(6) ? "" : "-") + spell(number);
    yield [...hosts, domain, pick(SUFFIXES)].join(".");
  }
}

/** Four syllables. The factor shares no divisor with their 10⁸ combinations, so it shuffles them one to one. */
function spell(number: number): string {
  const shuffled = number * 61_803_399;
  return [0, 1, 2, 3].map((place) => SYLLABLES[Math.floor(shuffled / 100 ** place) % 100]).join("");
}

/** Returns the last name. */
export function writeBlocklist(file: string, count: number): string {
  let lines: string[] = [];
  for (const name of blockedNames(count)) {
    if (lines.length === LINES_PER_WRITE) {
      appendFileSync(file, `${lines.join("\n")}\n`);
      lines = [];
    }
    lines.push(name);
  }
  appendFileSync(file, `${lines.join("\n")}\n`);
  return lines[lines.length - 1];
}
