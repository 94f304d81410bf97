import { expect, test } from "bun:test";
import { RELOADS_PER_DISCARD } from "../src/system/reclaim.ts";
import { growthIn } from "./soak/usage.ts";
import { times } from "./support/dns.ts";
import { scratchFolder } from "./support/harness.ts";
import { mockUpstream } from "./support/mock-upstream.ts";
import { startBinary } from "./support/resolver.ts";

test("apart from compiled code, a reload under load leaves under 1 kB allocated", async () => {
  using upstream = await mockUpstream();
  const script = `${import.meta.dir}/support/count-reload-bytes.ts`;
  const toml = "[lists.ads]\nrules = ['ads.example.com']";
  expect(await Bun.$`${process.execPath} ${script} ${upstream.url} ${toml}`.json()).toBeLessThan(1000);
  expect(upstream.requests.length).toBeGreaterThan(1200);
}, 60_000);

/** Each load of the plan starts a thread for the lists, one for the zones and one for the hosts. */
const LOADS = `
  import { heapStats } from "bun:jsc";
  import { Problems } from ${JSON.stringify(`${import.meta.dir}/../src/config/problems.ts`)};
  import { loadPlan } from ${JSON.stringify(`${import.meta.dir}/../src/runtime/main/plan/plan.ts`)};
  async function blocksAfter(loads) {
    for (let n = 0; n < loads; n++) await loadPlan("resolver.toml", new Problems("resolver.toml"));
    Bun.shrink();
    // Bun.shrink acts once the event loop has been idle, and gives no sign.
    await Bun.sleep(100);
    Bun.gc(true);
    const pages = heapStats({ dump: true }).mimallocDump.heaps.flatMap((heap) => heap.pages);
    return pages.filter((page) => page.block_size === 16).reduce((sum, page) => sum + page.used, 0);
  }
  const before = await blocksAfter(20);
  console.log(((await blocksAfter(20)) - before) / 20);`;

test("the threads of a reload leave nothing behind", async () => {
  using folder = scratchFolder({
    "resolver.toml": `cloaking_rules = 'hosts'
      [lists.ads]\nrules = ['ads.example.com']
      [[zone]]\norigin = 'home.example'\nfile = 'zone'
      [static.one]\nurl = 'udp://127.0.0.1:9'`,
    hosts: "nas.example 192.0.2.1",
    zone: "@ 60 SOA ns host 1 1 1 1 1\n@ 60 NS ns\nns 60 A 192.0.2.1\n",
  });
  // A thread that keeps its libc open leaves about fifty.
  expect(await Bun.$`${process.execPath} -e ${LOADS}`.cwd(folder.root).json()).toBeLessThan(25);
}, 60_000);

/** In a process of its own. Before each reload a new function gets hot, and a list outlives a collection. */
const RELOADS = `
  import { heapStats } from "bun:jsc";
  import { reclaimAfterReload } from ${JSON.stringify(`${import.meta.dir}/../src/system/reclaim.ts`)};
  const functions = [];
  const counts = [];
  for (let n = 0; n < ${3 * RELOADS_PER_DISCARD}; n++) {
    globalThis.list = new Uint8Array(new SharedArrayBuffer(10e6));
    for (let k = 0; k < 10; k++) functions.push(new Function("x", "return x + " + functions.length));
    for (const hot of functions.slice(-10)) for (let x = 0; x < 1000; x++) hot(x);
    reclaimAfterReload(0, { fully: true });
    // Bun.shrink acts only when the event loop is idle.
    await Bun.sleep(1);
    const { extraMemorySize, objectTypeCounts } = heapStats();
    counts.push({ lists: extraMemorySize / 10e6, compiled: objectTypeCounts.FunctionCodeBlock ?? 0 });
  }
  console.log(JSON.stringify(counts));`;

test("neither old lists nor compiled code add up over reloads", async () => {
  const counts = await Bun.$`${process.execPath} -e ${RELOADS}`.json();
  expect(Math.max(...counts.map(({ lists }) => lists))).toBeLessThan(4);
  expect(counts.at(-2).compiled).toBeGreaterThan(100);
  expect(counts.at(-1).compiled).toBeLessThan(50);
});

test("the binary loses no query while every thread discards its code", async () => {
  using upstream = await mockUpstream();
  await using server = await startBinary("workers = 2\n[lists.ads]\nrules = ['ads.example.com']", [upstream]);
  let serial = 0;
  for (let reloads = 1; reloads <= RELOADS_PER_DISCARD + 1; reloads++) {
    server.child.kill("SIGHUP");
    do {
      const replies = await Promise.all(times(4, () => server.ask(`n${serial++}.example.com`)));
      expect(replies.map(({ rcode }) => rcode)).toEqual(times(4, () => "NOERROR"));
    } while (server.output().split("configuration reloaded").length <= reloads);
  }
  expect(await server.stop()).toBe(0);
}, 60_000);

/** Each curve takes the part of the run that has passed, from 0 to 1. */
const faultsFor = (megabytes, descriptors = (_) => 40) =>
  growthIn(times(300, (n) => ({ megabytes: megabytes(n / 300), descriptors: descriptors(n / 300) }))).join();

test("the soak passes memory that levels off, and fails a steady rise, a large step and leaked descriptors", () => {
  expect(faultsFor((part) => 100 - 12 * Math.exp(-4 * part))).toBe("");
  expect(faultsFor((part) => 100 + 17 * part)).toContain("did not level off");
  expect(faultsFor((part) => (part < 0.3 ? 100 : 111))).toContain("megabytes grew");
  expect(
    faultsFor(
      () => 100,
      (part) => 40 + 30 * part,
    ),
  ).toContain("descriptors grew");
});
