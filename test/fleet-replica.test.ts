import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { decodeFormat1, encodeFormat1 } from "../src/fleet/records/format-1.ts";
import { checksumAfter, checksumOf, decodeFormat2, encodeDelta } from "../src/fleet/records/format-2.ts";
import { applyDelta, joined, deltaOf } from "../src/fleet/records/replica.ts";
import { nameFromText } from "../src/wire/name.ts";
import { identityOf } from "../src/zones/updates/records.ts";

const ORIGIN = nameFromText("dyn.test");
const record = (value) => ({ name: ORIGIN, type: 16, class: 1, ttl: 60, data: Uint8Array.of(1, value) });
const valuesOf = ({ edits }) => [...edits.values()].map((edit) => edit.record.data[1]).toSorted((a, b) => a - b);
const site = fc.nat(2);

test("copies agree on every addition and deletion, whatever each has missed", async () => {
  const steps = fc.array(fc.tuple(fc.constantFrom("add", "delete", "learn"), site, site), {
    maxLength: 40,
    size: "max",
  });
  const converges = fc.property(steps, (script) => {
    const copies = Array.from({ length: 3 }, () => ({ serial: 1, edits: new Map(), seen: new Map() }));
    const expected = new Set();
    for (const [step, [action, here, there]] of script.entries()) {
      const edits = new Map();
      const [oldest] = copies[here].edits;
      if (action === "learn") {
        copies[here] = joined(copies[here], decodeFormat2(encodeDelta(copies[there]), ORIGIN));
        continue;
      }
      if (action === "add") {
        edits.set(identityOf(record(step)), { kind: "added", record: record(step) });
        expected.add(step);
      } else if (oldest) {
        edits.set(oldest[0], undefined);
        expected.delete(oldest[1].record.data[1]);
      }
      const copy = copies[here];
      const delta = deltaOf(edits, copy.serial + 1, { writer: `${here}`, at: step + 1 });
      const checksum = checksumAfter(delta, copy, checksumOf(copy));
      applyDelta(copy, delta);
      expect(checksumOf(copy)).toBe(checksum);
    }
    const all = copies.reduce(joined);
    expect(valuesOf(all)).toEqual([...expected]);
    for (const copy of copies) expect(encodeFormat1(joined(copy, all))).toBe(encodeFormat1(all));
  });
  await fc.assert(converges, { seed: 7, numRuns: 200 });
});

test.each([
  ["outside the zone", { name: nameFromText("other.test") }],
  ["with a broken name", { name: Uint8Array.of(9, 1) }],
  ["with data that is not of its type", { type: 1 }],
])("refuses a record %s", (_, fault) => {
  const edits = new Map([["", { kind: "added", record: { ...record(1), ...fault }, writer: "a", at: 1 }]]);
  const replica = { serial: 1, edits, seen: new Map() };
  expect(() => decodeFormat1(encodeFormat1(replica), ORIGIN)).toThrow("malformed");
  expect(() => decodeFormat2(encodeDelta(replica), ORIGIN)).toThrow("malformed");
});
