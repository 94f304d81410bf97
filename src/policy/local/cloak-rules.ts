/** Reads `cloaking_rules`. */
import { isIP } from "node:net";
import type { Problems } from "../../config/problems.ts";
import { messageOf } from "../../system/errors.ts";
import { Labels } from "../../wire/labels.ts";
import { NameMap } from "../../wire/name-map.ts";
import { type Name, nameFromText, nameToText } from "../../wire/name.ts";
import { parsePattern, type Pattern, PatternMap, patternToText } from "../patterns.ts";
import { readLeniently } from "./files.ts";
import { addRecord, addressRecord, type Entry, hostFrom, type NamedEntry, Table } from "./table.ts";

/** It has addresses or a target, never both. */
export interface Cloak extends Entry {
  pattern: Pattern;
  target?: Name;
}

export interface CloakRules {
  cloaks: Cloak[];
  /** What `cloak_ptr` adds. */
  reverse: NamedEntry[];
}

export function readCloaks(file: string, problems: Problems): CloakRules {
  const cloaks = new Map<string, Cloak>();
  const reverse = new Table();
  readLeniently("cloaking_rules", file, problems, (rule, at) => {
    const fields = rule.split(/\s+/);
    if (fields.length !== 2) throw new Error("expected a pattern and then one address or name");
    const [written, target] = fields;
    const pattern = patternFrom(written, at, problems);
    if (pattern === undefined) return;
    const key = patternToText(pattern);
    const earlier = cloaks.get(key);
    const addressed = earlier?.target === undefined ? earlier : undefined;

    if (isIP(target) === 0) {
      if (addressed !== undefined) throw new Error(`${written} has an address already, which comes before a name`);
      cloaks.set(key, { pattern, records: [], target: hostFrom(target), at });
    } else {
      const record = addressRecord(target);
      const cloak = addressed ?? { pattern, records: [], at };
      addRecord(cloak, record);
      cloaks.set(key, cloak);
      if (pattern.kind !== "glob" && !written.includes("*")) reverse.addReverse(record, nameFromText(pattern.text), at);
    }
    if (earlier?.target !== undefined) problems.warnings.push(`${earlier.at}: skipped: a later line replaces it`);
  });
  return { cloaks: [...cloaks.values()], reverse: reverse.entries };
}

/** A bad pattern is an error, as it is to dnscrypt-proxy. */
function patternFrom(written: string, at: string, problems: Problems): Pattern | undefined {
  try {
    return parsePattern(written);
  } catch (error) {
    problems.errors.push(`${at}: ${messageOf(error)}`);
    return undefined;
  }
}

/** Reports each chain of targets that comes back on itself. A name in `answered` never reaches the rules. */
export function checkLoops(cloaks: Cloak[], answered: NamedEntry[], problems: Problems): void {
  if (cloaks.every(({ target }) => target === undefined)) return;
  const rules = new PatternMap(cloaks.map((cloak) => [cloak.pattern, cloak]));
  const ends = new NameMap(answered.map(({ name }) => [name, true]));
  const labels = new Labels();
  const reachedFrom = new Map<Cloak, Cloak>();
  for (const start of cloaks) {
    let cloak: Cloak | undefined = start;
    while (cloak?.target !== undefined && !reachedFrom.has(cloak)) {
      reachedFrom.set(cloak, start);
      labels.read(cloak.target);
      cloak = ends.get(labels) ? undefined : rules.find(labels);
    }
    if (cloak?.target === undefined || reachedFrom.get(cloak) !== start) continue;
    const { at, pattern, target } = cloak;
    const coversTarget = pattern.kind === "suffix" && nameToText(target).endsWith(`.${pattern.text}`);
    const fix = coversTarget ? `write =${pattern.text} to leave its subdomains out` : "end the chain with an address";
    problems.errors.push(`${at}: a loop: ${nameToText(target)} leads back to this rule; ${fix}`);
  }
}
