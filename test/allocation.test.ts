/** What a query allocates. The collector is off, so that every object is still there to be counted. */
import { expect, test } from "bun:test";
import { run } from "./support/harness.ts";
import { mockUpstream } from "./support/mock-upstream.ts";

async function objectsPer(kind, toml) {
  using upstream = await mockUpstream();
  const env = { ...process.env, BUN_JSC_useGC: "0", BUN_JSC_useConcurrentJIT: "0" };
  const program = `${import.meta.dir}/support/count-objects.ts`;
  const { stdout, stderr } = await run([process.execPath, program, kind, upstream.url, toml], { env });
  expect(stderr).toBe("");
  return parseFloat(stdout);
}

test.each([
  ["with the defaults", ""],
  ["behind a list and a rate limit", "[lists.ads]\nrules = ['||ads.example^']\n[rate_limit]\nqps = 1000000"],
  ["with recent queries kept", "[admin]\nlisten_address = '127.0.0.1:5380'\nrecent = 1000"],
  ["with validation on", "[dnssec]\nvalidate = true\ninsecure = ['example.com']"],
  ["behind a rule that judges its records", `[[rule]]\ncondition = "host == 'secret.test'"\naction = 'refuse'`],
])("a hit allocates nothing %s", async (_, toml) => {
  expect(await objectsPer("hit", toml)).toBeWithin(0, 0.05);
});

test("a block allocates nothing", async () => {
  expect(await objectsPer("block", "[lists.ads]\nrules = ['||example.com^']")).toBeWithin(0, 0.05);
});

test("a plain miss makes fewer than 35 objects", async () => {
  expect(await objectsPer("miss", "cache = false")).toBeWithin(10, 35);
});
