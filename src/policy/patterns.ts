/** dnscrypt-proxy's name patterns: exact, suffix, prefix, substring and glob. */
import { domainToASCII } from "node:url";
import type { Labels } from "../wire/labels.ts";
import { NameMap } from "../wire/name-map.ts";
import { nameFromText } from "../wire/name.ts";
import { DottedName, Glob } from "./lists/glob.ts";

export interface Pattern {
  kind: "exact" | "suffix" | "prefix" | "substring" | "glob";
  /** In lower case, without the marks that gave its kind. */
  text: string;
}

/** Throws if the text is not a pattern. */
export function parsePattern(written: string): Pattern {
  const text = written.toLowerCase();
  if (/^[*=.]*$/.test(text)) throw new Error(`${JSON.stringify(written)} names nothing`);
  if (/[?[]|.\*./.test(text)) return checkedPattern({ kind: "glob", text: text.replace(/\.$/, "") });
  if (/^\*.+\*$/.test(text)) return checkedPattern({ kind: "substring", text: text.slice(1, -1) });
  if (text.endsWith("*")) return checkedPattern({ kind: "prefix", text: text.slice(0, -1) });
  if (text.startsWith("=")) return { kind: "exact", text: plainDomain(text.slice(1)) };
  return { kind: "suffix", text: plainDomain(text.replace(/^\*?\.?/, "")) };
}

/** A host name in lower-case ASCII, without its final dot. Throws if it is not one. */
export function plainDomain(written: string): string {
  const text = (/^[^/\\?#]*[^ -~][^/\\?#]*$/.test(written) ? domainToASCII(written) : written.toLowerCase()).replace(
    /\.$/,
    "",
  );
  if (!/^[a-z0-9_.-]+$/.test(text)) throw new Error(`${JSON.stringify(written)} is not a domain name`);
  if (text.length > 253 || !/^[^.]{1,63}(?:\.[^.]{1,63})*$/.test(text)) {
    throw new Error(`${JSON.stringify(written)} is not a domain name: it is too long, or a label is empty or too long`);
  }
  return text;
}

/** Throws if the pattern can match no host name, or is a broken glob. */
export function checkedPattern(pattern: Pattern): Pattern {
  if (!/^[a-z0-9_.*?-]+$/.test(pattern.text.replaceAll(/\\[!-~]|\[[!-\\^-~]*\]?/g, "?"))) {
    throw new Error(`${JSON.stringify(pattern.text)} has a character that host names do not have`);
  }
  globOf(pattern);
  return pattern;
}

/** The shortest way to write a pattern, but with `*.` before a suffix. */
export function patternToText({ kind, text }: Pattern): string {
  return { exact: `=${text}`, suffix: `*.${text}`, prefix: `${text}*`, substring: `*${text}*`, glob: text }[kind];
}

/** For a prefix, a substring or a glob. */
function globOf(pattern: Pattern): Glob {
  return new Glob(patternToText(pattern));
}

const dotted = new DottedName();

/** Finds, in this order: the exact name, the longest suffix, the longest prefix, the first substring, the first glob. */
export class PatternMap<Value> {
  readonly #exact: NameMap<Value>;
  readonly #suffixes: NameMap<Value>;
  readonly #globs: { glob: Glob; value: Value }[];

  /** Of two equal patterns, the first wins. */
  constructor(entries: [Pattern, Value][]) {
    const of = (kind: Pattern["kind"]): [Pattern, Value][] => entries.filter(([pattern]) => pattern.kind === kind);
    const names = (kind: Pattern["kind"]): NameMap<Value> =>
      new NameMap(
        of(kind)
          .toReversed()
          .map(([{ text }, value]) => [nameFromText(text), value]),
      );
    const prefixes = of("prefix").toSorted(([a], [b]) => b.text.length - a.text.length);
    this.#exact = names("exact");
    this.#suffixes = names("suffix");
    this.#globs = [...prefixes, ...of("substring"), ...of("glob")].map(([pattern, value]) => ({
      glob: globOf(pattern),
      value,
    }));
  }

  find(labels: Labels): Value | undefined {
    const named = this.#exact.get(labels) ?? this.#suffixes.closest(labels);
    const globs = this.#globs;
    if (named !== undefined || globs.length === 0 || labels.count === 0) return named;
    dotted.read(labels);
    for (let at = 0; at < globs.length; at++) if (globs[at].glob.matches(dotted)) return globs[at].value;
    return undefined;
  }
}
