/** What a query allocates. The collector is off, so that every object is still there to be counted. */
import { expect, test } from "bun:test";
import { run } from "./support/harness.ts";
import { a, mockUpstream } from "./support/mock-upstream.ts";

async function objectsPer(kind, toml, script = undefined) {
  using upstream = await mockUpstream(script);
  const env = { ...process.env, BUN_JSC_useGC: "0", BUN_JSC_useConcurrentJIT: "0" };
  const program = `${import.meta.dir}/support/count-objects.ts`;
  const { stdout, stderr } = await run([process.execPath, program, kind, upstream.url, toml], { env });
  expect(stderr).toBe("");
  return parseFloat(stdout);
}

test.each([
  ["with the defaults", ""],
  ["behind a list and a rate limit", "[lists.ads]\nrules = ['||ads.example^']\n[rate_limit]\nqps = 1000000"],
  ["with a denied network and a name", "denied_clients = ['198.51.100.0/24']\ninstance_name = 'edge-1'"],
  ["with recent queries kept", "[admin]\nlisten_address = '127.0.0.1:5380'\nrecent = 1000"],
  ["with validation on", "[dnssec]\nvalidate = true\ninsecure = ['example.com']"],
  ["behind a rule that judges its records", `[[rule]]\ncondition = "host == 'secret.test'"\naction = 'refuse'`],
])("a hit allocates nothing %s", async (_, toml) => {
  expect(await objectsPer("hit", toml)).toBeWithin(0, 0.05);
});

test("a block allocates nothing", async () => {
  expect(await objectsPer("block", "[lists.ads]\nrules = ['||example.com^']")).toBeWithin(0, 0.05);
});

test("a hit allocates nothing while its addresses are shuffled", async () => {
  const script = ({ name }) => ({ answers: [1, 2, 3].map((n) => a(name, `192.0.2.${n}`)) });
  expect(await objectsPer("hit", "cache_rotate = true", script)).toBeWithin(0, 0.05);
});

test("a plain miss makes fewer than 35 objects", async () => {
  expect(await objectsPer("miss", "cache = false")).toBeWithin(10, 35);
});
