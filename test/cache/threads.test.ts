import { expect, test } from "bun:test";
import { CacheStore } from "../../src/cache/store.ts";
import { Lock } from "../../src/system/lock.ts";
import { contentFor, fetchFrom, storeIn } from "../support/cache.ts";
import { eventually } from "../support/harness.ts";

const [HITS, WRONG] = [0, 1];

test.each([
  ["one full bucket", 1, 30, 100],
  ["rings that wrap all the time", 256, 300, 8000],
])("with %s, threads killed mid-write leave no torn answer and no stuck lock", async (_, entries, names, maxBytes) => {
  const memory = CacheStore.allocate(entries);
  const tally = new Int32Array(new SharedArrayBuffer(8));
  const spawn = (owner) => {
    const thread = new Worker(new URL("../support/cache-thread.ts", import.meta.url));
    thread.postMessage({ memory, owner, names, maxBytes, tally });
    const closed = new Promise((resolve) => thread.addEventListener("close", resolve));
    return () => (thread.terminate(), closed.then(() => new Lock(memory.lock).release(owner)));
  };
  const killSteady = spawn(1);
  try {
    for (let round = 1; round <= 8; round++) {
      const kills = [spawn(2), spawn(3)];
      const target = tally[HITS] + 10_000;
      await eventually(() => expect(tally[HITS]).toBeGreaterThan(target)).finally(() =>
        Promise.all(kills.map((kill) => kill())),
      );
    }
  } finally {
    await killSteady();
  }
  expect(tally[WRONG]).toBe(0);
  const store = new CacheStore(memory, 4);
  storeIn(store, "last.test", 50);
  expect(fetchFrom(store, "last.test")).toEqual(contentFor("last.test", 50));
});
