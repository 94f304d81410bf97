/** unbound.conf(5), with its includes, as a document of clauses. A key that is repeated has a list of values. */
import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { readText } from "../problems.ts";
import type { Note, Setting } from "./setting.ts";

type Clause = Map<string, string[]>;

const REPEATED_CLAUSES = ["forward-zone", "stub-zone", "auth-zone", "view", "rpz"];
const SINGLE_CLAUSES = ["server", "remote-control", "python", "dynlib", "dnscrypt", "cachedb", "dnstap", "ipset"];
const MAX_FILES = 1000;
/** A `#` inside a word, as in `192.0.2.1@853#name`, starts no comment. */
const TOKEN = /#.*|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|([^\s"']+)|(["'])/g;
/** The look-ahead keeps an IPv6 address from being read as a key. */
const KEY = /^(?![\da-f]{1,4}:)([a-z][a-z\d-]*):(.*)$/;

interface Statement {
  key: string;
  values: string[];
  place: string;
}

export function readUnbound(file: string, text: string, notes: Note[]): Record<string, unknown> {
  const clauses = new Map<string, Clause[]>();
  let clause: Clause | undefined;
  for (const { key, values, place } of withIncludes(file, text, notes, { files: 0 })) {
    if (isClause(key)) {
      const ofKind = clauses.getOrInsert(key, []);
      if (ofKind.length === 0 || REPEATED_CLAUSES.includes(key)) ofKind.push(new Map());
      clause = ofKind.at(-1);
    } else if (clause === undefined) throw new Error(`${place}: ${key} stands before any clause, such as server:`);
    else clause.getOrInsert(key, []).push(values.join(" "));
  }
  return Object.fromEntries(
    [...clauses].map(([key, all]) => [key, REPEATED_CLAUSES.includes(key) ? all.map(tableOf) : tableOf(all[0])]),
  );
}

/** Of a key that takes one value, Unbound keeps the last. */
export function last(clause: Setting, key: string, ...older: string[]): Setting {
  const setting = clause.get(key, ...older);
  setting.skip();
  return setting.items().at(-1) ?? setting;
}

function tableOf(clause: Clause): Record<string, unknown> {
  return Object.fromEntries([...clause].map(([key, values]) => [key, values.length === 1 ? values[0] : values]));
}

function isClause(key: string): boolean {
  return REPEATED_CLAUSES.includes(key) || SINGLE_CLAUSES.includes(key);
}

function* withIncludes(file: string, text: string, notes: Note[], count: { files: number }): Generator<Statement> {
  if (++count.files > MAX_FILES) throw new Error(`${file}: more than ${MAX_FILES} includes; does it include itself?`);
  for (const statement of statementsIn(file, text)) {
    if (!/^include(-toplevel)?$/.test(statement.key)) {
      yield statement;
      continue;
    }
    const pattern = resolve(dirname(file), statement.values[0] ?? "");
    const found = filesMatching(pattern);
    if (found.length === 0) notes.push({ kind: "left out", key: statement.key, text: `no file matches ${pattern}` });
    for (const included of found) yield* withIncludes(included, readText(included), notes, count);
  }
}

function filesMatching(pattern: string): string[] {
  const fixed = pattern.replace(/[^/]*[*?[{].*/, "");
  if (!existsSync(fixed)) return [];
  if (fixed === pattern) return [pattern];
  const options = { cwd: fixed, absolute: true, followSymlinks: true };
  return [...new Bun.Glob(pattern.slice(fixed.length)).scanSync(options)].toSorted();
}

function statementsIn(file: string, text: string): Statement[] {
  const statements: Statement[] = [];
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    const place = `${file}: line ${index + 1}`;
    for (const [, doubleQuoted, singleQuoted, word, loneQuote] of line.matchAll(TOKEN)) {
      if (loneQuote !== undefined) throw new Error(`${place}: a quote is not closed`);
      const value = doubleQuoted ?? singleQuoted ?? word;
      if (value === undefined) continue;
      const current = statements.at(-1);
      const takesValues = current !== undefined && !isClause(current.key);
      const needsValue = takesValues && current.values.length === 0;
      const [, key, attached] = (needsValue ? null : KEY.exec(word ?? "")) ?? [];
      if (key !== undefined) statements.push({ key, values: attached === "" ? [] : [attached], place });
      else if (takesValues) current.values.push(value);
      else throw new Error(`${place}: expected a key and a colon`);
    }
  }
  return statements;
}
