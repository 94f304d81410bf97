import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { ROOT_ANCHOR } from "../../src/dnssec/anchors.ts";
import { lifetimeOf, rangeOf } from "../../src/dnssec/ranges/range.ts";
import { MAX_RECORDS, RangeTable } from "../../src/dnssec/ranges/table.ts";
import { MAX_ZONE_RANGES } from "../../src/dnssec/ranges/zone.ts";
import { RRset } from "../../src/dnssec/rrset.ts";
import { nameFromText } from "../../src/wire/name.ts";
import { RecordType } from "../../src/wire/types.ts";
import { times } from "../support/dns.ts";

const LIFETIME = lifetimeOf(300, 0);
const SET = 1;

function range(zone, owner, type, data) {
  const rrset = new RRset(nameFromText(`${owner}.${zone}`), type);
  rrset.records.push({ name: rrset.name, type, class: 1, ttl: 300, data });
  return rangeOf(rrset, nameFromText(zone), LIFETIME);
}

const nsec = (zone, owner, next) => range(zone, owner, RecordType.NSEC, nameFromText(`${next}.${zone}`));

/** Its own hash is all zeros. */
function nsec3(nextHash, { flags = 0, iterations = 0 } = {}) {
  const data = Uint8Array.of(1, flags, 0, iterations, 0, 20, ...Uint8Array.fromHex(nextHash));
  return range("test", "0".repeat(32), RecordType.NSEC3, data);
}

function add(table, zone, ...ranges) {
  table.add(SET, { zone: nameFromText(zone), anchor: ROOT_ANCHOR, soa: { records: [], ...LIFETIME }, ranges });
}

const zoneIn = (table, name, now = 0) => table.closest(SET, nameFromText(name), now);

test("only records that can answer for other names are ranges", () => {
  const wide = "8".repeat(40);
  expect([nsec("test", "a", "b"), nsec3(wide), nsec3("0".repeat(40))]).not.toContain(undefined);
  expect([
    nsec("test", "a", "\\000.a"),
    nsec("test", "fon\\255", "foo\\000"),
    range("test", "a", RecordType.NSEC, nameFromText("b.other")),
    nsec3("2".padStart(40, "0")),
    nsec3(wide, { flags: 1 }),
    nsec3(wide, { iterations: 151 }),
  ]).toEqual(times(6, () => undefined));
});

test("a large zone replaces its own ranges, and many zones replace the unused ones", () => {
  const table = new RangeTable();
  for (const zone of ["used.test", "unused.test"]) add(table, zone, nsec(zone, "a", "b"));
  for (let n = 0; n < MAX_RECORDS; n++) add(table, "large.test", nsec("large.test", `${n}-a`, `${n}-b`));
  expect(zoneIn(table, "large.test").size).toBe(MAX_ZONE_RANGES);
  expect(table.size).toBe(MAX_ZONE_RANGES + 5);

  for (let n = 0; n < MAX_RECORDS; n++) {
    add(table, `z${n}.test`, nsec(`z${n}.test`, "a", "b"));
    if (n % 1000 === 0) zoneIn(table, "www.used.test");
  }
  expect(table.size).toBeLessThanOrEqual(MAX_RECORDS);
  expect(["used.test", "unused.test"].map((zone) => zoneIn(table, zone)?.size)).toEqual([1, undefined]);
});

test("a zone starts anew when its chain's parameters change, and goes when it has expired", () => {
  const table = new RangeTable();
  add(table, "test", nsec("test", "a", "b"), nsec("test", "b", "c"));
  for (const iterations of [0, 1]) {
    add(table, "test", nsec3("8".repeat(40), { iterations }));
    expect([table.size, zoneIn(table, "test").hashing.iterations]).toEqual([2, iterations]);
  }
  expect([zoneIn(table, "test", 300), table.size]).toEqual([undefined, 0]);
});

test("a new range replaces exactly those that overlap it", async () => {
  const letters = [..."abcdefgh"];
  const index = fc.nat(letters.length - 1);
  const lettersOf = ([from, to]) => times((to - from + 8) % 8 || 8, (n) => letters[(from + n) % 8]);
  const agrees = (spans) => {
    const table = new RangeTable();
    let model = [];
    for (const span of spans) {
      const added = { range: nsec("test", letters[span[0]], letters[span[1]]), held: lettersOf(span) };
      add(table, "test", added.range);
      model = [...model.filter(({ held }) => !held.some((letter) => added.held.includes(letter))), added];
    }
    const zone = zoneIn(table, "test");
    expect(zone.size).toBe(model.length);
    for (const each of model)
      for (const letter of each.held) expect(zone.near(nameFromText(`${letter}.test`), 0)).toBe(each.range);
  };
  await fc.assert(fc.property(fc.array(fc.tuple(index, index), { minLength: 1 }), agrees), { seed: 1, numRuns: 500 });
});
