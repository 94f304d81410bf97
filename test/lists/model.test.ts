import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { NameRegex } from "../../src/policy/lists/expressions.ts";
import { DottedName, Glob } from "../../src/policy/lists/glob.ts";
import { labelsOf, list, load } from "./support.ts";

const name = fc
  .array(fc.constantFrom("a", "b", "ab"), { minLength: 1, maxLength: 3 })
  .map((labels) => labels.join("."));
const rarely = fc.constantFrom(false, false, true);
const under = (query, domain) => `.${query}`.endsWith(`.${domain}`);
const FORMS = [
  { write: (text) => `||${text}^`, covers: under },
  { write: (text) => `|${text}^`, covers: (query, text) => query === text },
  { write: (text) => `|${text}*`, covers: (query, text) => query.startsWith(text) },
  { write: (text) => `/${text.replaceAll(".", "\\.")}/`, covers: (query, text) => query.includes(text) },
];
const rule = fc.record({
  name,
  form: fc.nat(FORMS.length - 1),
  list: fc.constantFrom("on", "off"),
  allow: rarely,
  important: rarely,
  modifier: fc.constantFrom("", "", "dnstype=A", "dnstype=~A", "denyallow=a.b"),
  night: rarely,
  cancelledBy: fc.constantFrom("", "", "on", "off"),
});

function write(rule, extra = "") {
  const modifiers = [rule.important && "important", rule.modifier, extra].filter(Boolean).join(",");
  return `${rule.allow ? "@@" : ""}${FORMS[rule.form].write(rule.name)}${modifiers && `$${modifiers}`}`;
}

function decide(rules, query, type) {
  const cancelled = rules.filter((rule) => rule.cancelledBy === "on").map((rule) => write(rule));
  const ranks = rules
    .filter((rule) => rule.list === "on" && !rule.night && !cancelled.includes(write(rule)))
    .filter((rule) => FORMS[rule.form].covers(query, rule.name))
    .filter((rule) => rule.modifier !== (type === 1 ? "dnstype=~A" : "dnstype=A"))
    .filter((rule) => rule.modifier !== "denyallow=a.b" || !under(query, "a.b"))
    .map((rule) => 2 * rule.important + rule.allow);
  return ranks.length === 0 ? undefined : ["block", "allow"][Math.max(...ranks) % 2];
}

test("the matcher agrees with trying every rule in turn", async () => {
  const queries = fc.array(fc.tuple(name, fc.constantFrom(1, 28)), { minLength: 20, maxLength: 30 });
  const property = fc.property(fc.array(rule, { maxLength: 20 }), queries, (rules, queries) => {
    const linesOf = (name) => [
      ...rules.filter((rule) => rule.list === name).map((rule) => write(rule) + (rule.night ? " @night" : "")),
      ...rules.filter((rule) => rule.cancelledBy === name).map((rule) => write(rule, "badfilter")),
    ];
    const specs = ["off", "on"].map((name) => list(linesOf(name), { name }));
    const { match, compiled } = load(specs, (name, schedule) => name === "on" && schedule === undefined);
    expect(compiled.reports.flatMap((report) => report.skips)).toEqual([]);
    for (const [query, type] of queries) expect(match(query, type)?.action).toBe(decide(rules, query, type));
  });
  await fc.assert(property, { seed: 4, numRuns: 200 });
});

test("ruling patterns out by their pairs of characters loses no match", async () => {
  const pieces = [
    "a",
    "ab",
    "B",
    "1",
    "\\.",
    ".",
    "b?",
    "(ab)*",
    "(ab)+",
    "(ab|b1)",
    "[ab]",
    "a{2}",
    "(b1){0,2}",
    "|a1",
  ];
  const joined = (parts, maxLength, gap = "") =>
    fc.array(fc.constantFrom(...parts), { minLength: 1, maxLength }).map((chosen) => chosen.join(gap));
  const names = fc.array(joined(["a", "ab", "aab", "b1", "abab1", "a1"], 3, "."), { minLength: 20, maxLength: 20 });
  const globs = joined(["a", "ab", "1", ".", "*", "?", "[ab]", "[^a]"], 5);
  const property = fc.property(joined(pieces, 4), globs, names, (source, glob, names) => {
    const asRegex = glob.replaceAll(".", "\\.").replaceAll("?", ".").replaceAll("*", ".*");
    const [regex, wildcard] = [new NameRegex(source), new Glob(glob)];
    for (const name of names) {
      const dotted = new DottedName().read(labelsOf(name));
      expect(regex.matches(dotted)).toBe(new RegExp(source, "i").test(name));
      expect(wildcard.matches(dotted)).toBe(new RegExp(`^${asRegex}$`).test(name));
    }
  });
  await fc.assert(property, { seed: 5, numRuns: 500 });
});

test("answers stay right while the memo fills and starts again", () => {
  const { blocked } = load([list(["*7.*"])]);
  const names = Array.from({ length: 30_000 }, (_, at) => `${at}.${"x".repeat(60)}.test`);
  const expected = names.filter((name) => name.includes("7."));
  expect([blocked(names), blocked(names)]).toEqual([expected, expected]);
});

test("repeats take no room, and hundreds of different modifiers stay apart", () => {
  expect(load([list(Array(999).fill("a.test"))]).compiled.names.entries.byteLength).toBe(6);
  const { blocked } = load([list(Array.from({ length: 600 }, (_, at) => `||d${at}.test^$denyallow=ok.d${at}.test`))]);
  expect(blocked(["d599.test", "ok.d599.test", "d511.test", "ok.d511.test"])).toEqual(["d599.test", "d511.test"]);
});
