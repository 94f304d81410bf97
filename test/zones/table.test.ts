import { expect, test } from "bun:test";
import { compareNames } from "../../src/wire/ancestry.ts";
import { Labels } from "../../src/wire/labels.ts";
import { nameFromText, nameToText } from "../../src/wire/name.ts";
import { RecordType } from "../../src/wire/types.ts";
import { TableBuilder } from "../../src/zones/table/builder.ts";
import { NONE } from "../../src/zones/table/layout.ts";
import { RecordTable } from "../../src/zones/table/table.ts";

const { A, TXT, RRSIG } = RecordType;
const labelsOf = (text) => new Labels().read(nameFromText(text));

function tableOf(rows, origin?) {
  const builder = new TableBuilder({ origin: origin && nameFromText(origin) });
  for (const [name, type = A, ttl = 60, data = "data"] of rows) {
    builder.add({ name: nameFromText(name), type, ttl, data: Buffer.from(data) });
  }
  return new RecordTable(builder.build());
}

test("an empty table finds nothing", () => {
  const table = tableOf([]);
  expect([table.closest(labelsOf("a.b")), table.atOrBefore(nameFromText("a"))]).toEqual([NONE, NONE]);
});

test("sets keep their order, drop duplicates and take their lowest TTL, but signatures keep theirs", () => {
  const table = tableOf([
    ["Host", TXT, 60, "b"],
    ["host", RRSIG, 9, "x"],
    ["host", TXT, 30, "B"],
    ["HOST", TXT, 20, "b"],
    ["host", RRSIG, 7, "y"],
  ]);
  const records = table.recordsAt(table.find(labelsOf("hOst")));
  expect(records.map(({ ttl, data }) => `${ttl} ${Buffer.from(data).toString()}`).join()).toBe("20 b,20 B,9 x,7 y");
  expect(table.findSet(0, A)).toBe(NONE);
});

test("only under an origin do the names between exist", () => {
  const zone = tableOf([["a.b.c.lan"]], "lan");
  expect(nameToText(zone.nameOf(zone.closest(labelsOf("x.b.c.lan"))))).toBe("b.c.lan");
  expect([zone.nameCount, zone.firstSet(0), tableOf([["a.b.c.lan"]]).nameCount]).toEqual([4, NONE, 1]);
});

test.each([undefined, "lan"])("names lie in canonical order, and each is found (origin %s)", (origin) => {
  const parts = ["a", "ab", "Z", "*", "\\000", "\\001", "\\002", "a\\000", "a\\001b", "\\200", "-"];
  const names = parts.flatMap((a) => [`${a}.lan`, ...parts.flatMap((b) => [`${b}.${a}.lan`, `${a}.${b}.${a}.lan`])]);
  const table = tableOf(
    names.filter((_, index) => index % 3 > 0).map((name) => [name]),
    origin,
  );
  const held = Array.from({ length: table.nameCount }, (_, rank) => table.nameOf(rank));
  expect(held).toEqual(held.toSorted(compareNames));
  for (const text of names) {
    const name = nameFromText(text);
    expect(table.find(labelsOf(text))).toBe(held.findIndex((each) => compareNames(each, name) === 0));
    expect(table.atOrBefore(name)).toBe(held.findLastIndex((each) => compareNames(each, name) <= 0));
  }
});
