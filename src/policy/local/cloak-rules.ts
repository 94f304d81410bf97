/** Reads `cloaking_rules`. */
import { isIP } from "node:net";
import type { Problems } from "../../config/problems.ts";
import { messageOf } from "../../system/errors.ts";
import { Labels } from "../../wire/labels.ts";
import { type Name, nameFromText, nameToText } from "../../wire/name.ts";
import type { TypedData } from "../../wire/rdata.ts";
import { NONE } from "../../zones/table/layout.ts";
import { parsePattern, type Pattern, PatternMap, patternToText } from "../patterns.ts";
import type { ExactBuilder, ExactTable } from "./exact-builder.ts";
import { recordsIn } from "./exact.ts";
import { addressRecord, hostFrom, MAX_ADDRESSES, tooManyAddresses } from "./fields.ts";
import { readLeniently } from "./files.ts";

/** Each worker holds its own copy of the patterns. */
const MAX_RULES = 100_000;

/** It has addresses or a target, never both. */
export interface Cloak {
  pattern: Pattern;
  records: TypedData[];
  target?: Name;
  /** The file and line that first gave it. */
  at: string;
}

/** `reverse` is given what `cloak_ptr` adds. */
export function readCloaks(file: string, reverse: ExactBuilder | undefined, problems: Problems): Cloak[] {
  const cloaks = new Map<string, Cloak>();
  readLeniently("cloaking_rules", file, MAX_RULES, problems, (rule, place) => {
    const at = `${file}: line ${place.line}`;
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
      if (pattern.kind !== "glob" && !written.includes("*"))
        reverse?.addReverse(record, nameFromText(pattern.text), place);
    }
    if (earlier?.target !== undefined) problems.warnings.push(`${earlier.at}: skipped: a later line replaces it`);
  });
  return [...cloaks.values()];
}

function addRecord({ records }: Cloak, record: TypedData): void {
  if (records.some(({ type, data }) => type === record.type && Buffer.compare(data, record.data) === 0)) return;
  if (records.length === MAX_ADDRESSES) throw tooManyAddresses();
  records.push(record);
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
export function checkLoops(cloaks: Cloak[], answered: ExactTable[], problems: Problems): void {
  if (cloaks.every(({ target }) => target === undefined)) return;
  const rules = new PatternMap(cloaks.map((cloak) => [cloak.pattern, cloak]));
  const tables = answered.map(recordsIn);
  const labels = new Labels();
  const isAnswered = (): boolean =>
    tables.some((table) => {
      const name = table.find(labels);
      return name !== NONE && table.firstSet(name) !== NONE;
    });
  const reachedFrom = new Map<Cloak, Cloak>();
  for (const start of cloaks) {
    let cloak: Cloak | undefined = start;
    while (cloak?.target !== undefined && !reachedFrom.has(cloak)) {
      reachedFrom.set(cloak, start);
      labels.read(cloak.target);
      cloak = isAnswered() ? undefined : rules.find(labels);
    }
    if (cloak?.target === undefined || reachedFrom.get(cloak) !== start) continue;
    const { at, pattern, target } = cloak;
    const coversTarget = pattern.kind === "suffix" && nameToText(target).endsWith(`.${pattern.text}`);
    const fix = coversTarget ? `write =${pattern.text} to leave its subdomains out` : "end the chain with an address";
    problems.errors.push(`${at}: a loop: ${nameToText(target)} leads back to this rule; ${fix}`);
  }
}
