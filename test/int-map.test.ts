import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { IntMap } from "../src/system/int-map.ts";

const key = fc.oneof(fc.integer({ min: -40, max: 40 }), fc.constantFrom(-(2 ** 31), 2 ** 31 - 1, 2 ** 32, 2 ** 32 + 1));
const steps = fc.array(fc.tuple(key, fc.option(fc.integer(), { freq: 3 })), { maxLength: 300, size: "max" });

test("an IntMap holds what a Map would, through any sets and deletes", async () => {
  const agrees = (sequence) => {
    const [ours, model] = [new IntMap(), new Map()];
    for (const [at, value] of sequence) {
      for (const map of [ours, model]) {
        if (value === null) map.delete(at);
        else map.set(at, value);
      }
      expect([ours.size, ours.get(at)]).toEqual([model.size, model.get(at)]);
    }
    expect(new Map(ours.entries())).toEqual(model);
  };
  await fc.assert(fc.property(steps, agrees), { seed: 1 });
});
