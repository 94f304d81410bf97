import { expect, test } from "bun:test";
import { growthIn } from "./soak/usage.ts";
import { times } from "./support/dns.ts";
import { mockUpstream } from "./support/mock-upstream.ts";

test("apart from compiled code, a reload under load leaves under 1 kB allocated", async () => {
  using upstream = await mockUpstream();
  const script = `${import.meta.dir}/support/count-reload-bytes.ts`;
  const toml = "[lists.ads]\nrules = ['ads.example.com']";
  expect(await Bun.$`${process.execPath} ${script} ${upstream.url} ${toml}`.json()).toBeLessThan(1000);
  expect(upstream.requests.length).toBeGreaterThan(1200);
}, 60_000);

/** Each curve takes the part of the run that has passed, from 0 to 1. */
const faultsFor = (megabytes, descriptors = (_) => 40) =>
  growthIn(times(300, (n) => ({ megabytes: megabytes(n / 300), descriptors: descriptors(n / 300) }))).join();

test("the soak passes memory that levels off, and fails a steady rise, a large step and leaked descriptors", () => {
  expect(faultsFor((part) => 112 - 26 * Math.exp(-4 * part))).toBe("");
  expect(faultsFor((part) => 100 + 17 * part)).toContain("did not level off");
  expect(faultsFor((part) => (part < 0.3 ? 100 : 125))).toContain("more than compiled code");
  expect(
    faultsFor(
      () => 100,
      (part) => 40 + 30 * part,
    ),
  ).toContain("descriptors grew");
});
