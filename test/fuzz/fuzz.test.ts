import { expect, test } from "bun:test";
import { fuzz, throwing } from "./fuzz.ts";
import { TARGETS } from "./targets.ts";

const QUICK = { inputs: 500, seed: 1 };

test.each(Object.keys(TARGETS))("%s survives mutation, and takes some inputs but not all", async (name) => {
  expect(await fuzz(TARGETS[name], QUICK)).toBeWithin(1, QUICK.inputs);
});

test("an error that is not the stated refusal fails, with its input", async () => {
  const careless = () => ({ seeds: ["a=b"], run: (text) => text.split("=")[1].trim(), refusal: throwing() });
  await expect(fuzz(careless, QUICK)).rejects.toThrow(/input \d+ of seed 1: TypeError[^]*hex: /);
});

test("memory that is kept fails", async () => {
  const kept = [];
  const leaky = () => ({ seeds: ["a"], run: () => kept.push(new Uint8Array(1 << 16)) });
  await expect(fuzz(leaky, QUICK)).rejects.toThrow("the heap grew");
});
