/** Eviction needs more queries than a socket test should send, so these call the store itself. */
import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { CacheStore } from "../../src/cache/store.ts";
import { Lock } from "../../src/system/lock.ts";
import { contentFor, fetchFrom, queryFor, storeIn } from "../support/cache.ts";
import { times } from "../support/dns.ts";

const newStore = (entries) => new CacheStore(CacheStore.allocate(entries), 1);
const held = (store, names) => names.filter((name) => fetchFrom(store, name) !== undefined).length;

test("it holds cache_size entries of ordinary size", () => {
  const store = newStore(4096);
  const names = times(4096, (n) => `host${n}.example.com`);
  for (const name of names) storeIn(store, name, 100);
  expect(held(store, names)).toBeGreaterThan(4096 * 0.99);
});

test("a scan of one-off names does not flush the names in use", () => {
  const store = newStore(4096);
  const popular = times(2000, (n) => `popular${n}.example.com`);
  for (const name of popular) storeIn(store, name, 100);
  const before = held(store, popular);
  for (let n = 0; n < 50_000; n++) storeIn(store, `scan${n}.example.com`, 100);
  expect(held(store, popular)).toBeGreaterThan(before * 0.99);
});

test("new names in use displace old ones that are not", () => {
  const store = newStore(4096);
  for (let n = 0; n < 10_000; n++) storeIn(store, `old${n}.example.com`, 100);
  const fresh = times(3000, (n) => `new${n}.example.com`);
  for (const name of [...fresh, ...fresh]) if (fetchFrom(store, name) === undefined) storeIn(store, name, 100, 1);
  expect(held(store, fresh)).toBeGreaterThan(3000 * 0.95);
});

test("whatever the mix of sizes, a read gives the last thing stored or nothing", async () => {
  const step = fc.tuple(fc.nat(40), fc.oneof(fc.nat(300), fc.nat(65_000)), fc.nat(40));
  await fc.assert(
    fc.property(fc.array(step, { minLength: 200, maxLength: 400 }), (steps) => {
      const store = newStore(64);
      const stored = new Map();
      for (const [written, bytes, read] of steps) {
        stored.set(written, storeIn(store, `n${written}.test`, bytes));
        expect(fetchFrom(store, `n${written}.test`)).toEqual(stored.get(written));
        const found = fetchFrom(store, `n${read}.test`);
        if (found !== undefined) expect(found).toEqual(stored.get(read));
      }
    }),
    { seed: 1, numRuns: 10 },
  );
});

test("a lock that is never released costs writes, not reads", () => {
  const memory = CacheStore.allocate(64);
  const store = new CacheStore(memory, 1);
  storeIn(store, "before.test", 10);
  new Lock(memory.lock).acquire(2);
  storeIn(store, "during.test", 10);
  expect([held(store, ["before.test"]), held(store, ["during.test"])]).toEqual([1, 0]);
});

test("two names with the same hash are both held", () => {
  const store = newStore(64);
  const seen = new Map();
  let pair;
  for (let n = 0; pair === undefined; n++) {
    const hash = queryFor(`host${n}.test`).key.hash(store.seed);
    if (seen.has(hash)) pair = [seen.get(hash), `host${n}.test`];
    seen.set(hash, `host${n}.test`);
  }
  for (const name of [...pair, ...pair]) storeIn(store, name, 40);
  expect(pair.map((name) => fetchFrom(store, name))).toEqual(pair.map((name) => contentFor(name, 40)));
});
