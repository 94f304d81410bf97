import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { ListKey } from "../../src/policy/lists/key.ts";
import { ListTableBuilder } from "../../src/policy/lists/table-builder.ts";
import { ListTable } from "../../src/policy/lists/table.ts";
import { parseNetwork } from "../../src/wire/address.ts";
import { blockedNames } from "../../bench/harness/names.ts";
import { labelsOf } from "./support.ts";

const key = new ListKey();
const setName = (name) => key.setName(labelsOf(name), 0);
const setNetwork = (text) => key.setNetwork(parseNetwork(text).address, parseNetwork(text).bits);

/** Strangers are sought without asking the filter, which would hide a wrong search. */
function expectSameAsMap(rules, strangers, set = setName) {
  const builder = new ListTableBuilder();
  const model = new Map();
  for (const [text, effect] of rules) {
    set(text);
    builder.add(key, effect);
    model.set(text, (model.get(text) ?? new Set()).add(effect));
  }
  const shared = builder.finish();
  const table = new ListTable(shared);
  const found = new Uint16Array(0x10000);
  const wrong = [...model.keys(), ...strangers].filter((text) => {
    set(text);
    const effects = found.subarray(0, table.find(key, found)).join();
    return effects !== [...(model.get(text) ?? [])].join() || (effects !== "" && !table.mayHold(key.hash));
  });
  expect(wrong).toEqual([]);
  return shared;
}

const effect = fc.constantFrom(0, 1, 30, 31, 32, 0xfffe);
const many = (item) => fc.array(item, { maxLength: 150, size: "max" });

test("a table finds each name's effects in the order of their rules, and nothing for any other name", async () => {
  const label = fc.constantFrom("a", "b", "aa", "aaa", "aab", "a-", "_", "x".repeat(44), "x".repeat(49));
  const name = fc.array(label, { minLength: 1, maxLength: 5 }).map((labels) => labels.join("."));
  await fc.assert(
    fc.property(many(fc.tuple(name, effect)), many(name), (rules, others) => void expectSameAsMap(rules, others)),
    { seed: 14, numRuns: 200 },
  );
});

test("so it does for networks, whose keys hold zeros", async () => {
  const group = fc.constantFrom("0", "1", "ffff");
  const network = fc.array(group, { minLength: 8, maxLength: 8 }).map((groups) => groups.join(":"));
  const property = fc.property(many(fc.tuple(network, effect)), many(network), (rules, others) => {
    expectSameAsMap(rules, others, setNetwork);
  });
  await fc.assert(property, { seed: 15, numRuns: 50 });
});

test("so it does when repeats and the longest names lie in different runs of the sort", () => {
  const names = [...blockedNames(20_000)];
  const long = names.slice(0, 6000).map((name) => `${name}.${`${"y".repeat(62)}.`.repeat(4)}`.slice(0, 252) + "z");
  const rules = [2, 0, 2].flatMap((effect) => [...names, ...long].map((name, at) => [name, effect + (at % 40)]));
  expectSameAsMap(
    rules,
    names.flatMap((name) => [`a${name}`, name.slice(0, -1), `${name}a`]),
  );
});

test("a name takes under 15 bytes, with its share of the index and the filter", () => {
  const shared = expectSameAsMap(
    [...blockedNames(90_000)].map((name) => [name, 0]),
    [],
  );
  expect(Object.values(shared).reduce((sum, part) => sum + part.byteLength, 0) / 90_000).toBeLessThan(15);
});
