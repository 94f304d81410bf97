import { expect, test } from "bun:test";
import { Throttle } from "../../src/observe/throttle.ts";

const admitted = (throttle, times) => times.filter((now) => throttle.admits(now));

test("a period begins with its first line, and admits only so many", () => {
  expect(admitted(new Throttle(2, 60), [50, 59, 60, 109, 110, 110, 169, 170])).toEqual([50, 59, 110, 110, 170]);
});

test("a line about an older query does not begin a new period", () => {
  expect(admitted(new Throttle(1), [7, 5, 7, 6, 7, 8])).toEqual([7, 8]);
});
