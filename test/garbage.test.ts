import { expect, test } from "bun:test";

/** In a process of its own, so that no other test's garbage counts. Some objects are always live, as misses in flight. */
const PROGRAM = `
  import { noteMiss } from ${JSON.stringify(`${import.meta.dir}/../src/system/garbage.ts`)};
  const cache = new Uint8Array(new SharedArrayBuffer(200e6));
  Bun.gc(true);
  const inFlight = [];
  const before = process.memoryUsage.rss();
  let peak = 0;
  for (let n = 0; n < 60_000; n++) {
    inFlight[n % 50] = new Array(300).fill(n + cache[0]);
    noteMiss();
    if (n % 100 > 0) continue;
    await new Promise(setImmediate);
    peak = Math.max(peak, process.memoryUsage.rss());
  }
  console.log(peak - before);`;

test("beside a large cache, 150 MB of misses' garbage takes under 40 MB", async () => {
  const grown = await Bun.$`${process.execPath} -e ${PROGRAM}`.json();
  expect(grown).toBeLessThan(40e6);
});
