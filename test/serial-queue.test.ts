import { expect, test } from "bun:test";
import { SerialQueue } from "../src/system/serial-queue.ts";

test("jobs run one at a time and in order, and a failure reaches only its own caller", async () => {
  const queue = new SerialQueue();
  const gate = Promise.withResolvers();
  const started = [];
  const outcomes = Promise.allSettled([
    queue.run(() => (started.push(1), gate.promise)),
    queue.run(() => JSON.parse("{")),
    queue.run(() => started.push(3)),
  ]);
  await new Promise(setImmediate);
  expect([started, queue.length]).toEqual([[1], 3]);
  gate.reject(new Error("failed"));
  await queue.settled;
  expect([started, queue.length]).toEqual([[1, 3], 0]);
  expect((await outcomes).map(({ status }) => status)).toEqual(["rejected", "rejected", "fulfilled"]);
});

test("calls of a coalesced job during one run share one more", async () => {
  const [began, gate] = [Promise.withResolvers(), Promise.withResolvers()];
  let runs = 0;
  const request = new SerialQueue().coalesce(async () => (began.resolve(), await gate.promise, ++runs));
  const first = request();
  await began.promise;
  const later = [request(), request()];
  gate.resolve();
  expect(await Promise.all([first, ...later])).toEqual([1, 2, 2]);
});
