/** Time spent suspended counts. */
import { expect, test } from "bun:test";
import { Clock } from "../src/system/clock.ts";
import { eventually, lacksNamespaces, ROOT, run } from "./support/harness.ts";
import { resolverWith } from "./support/resolver.ts";

test.skipIf(lacksNamespaces())("the clock includes the kernel's time in suspension", async () => {
  // In this time namespace, the machine seems to have been suspended for a day more.
  const script = `import { Clock } from "./src/system/clock.ts"; console.write(String(new Clock().seconds()));`;
  const before = new Clock().seconds();
  const { stdout } = await run(["unshare", "-rT", "--boottime", "86400", process.execPath, "-e", script], {
    cwd: ROOT,
  });
  expect(Number(stdout) - 86_400).toBeWithin(before - 1, new Clock().seconds() + 2);
});

test("cached answers age and expire over a suspension", async () => {
  let sleptMs = 0;
  class SleepingClock extends Clock {
    suspendedMs() {
      return super.suspendedMs() + sleptMs;
    }
  }
  await using resolver = await resolverWith(undefined, "", { clock: new SleepingClock() });
  await resolver.ask("a.test");
  sleptMs = 200_000;
  await eventually(async () => expect((await resolver.ask("a.test")).answers[0].ttl).toBeWithin(80, 101));
  expect(resolver.upstream.requests).toHaveLength(1);
  sleptMs = 400_000;
  await eventually(async () => expect((await resolver.ask("a.test")).answers[0].ttl).toBeGreaterThan(290));
  expect(resolver.upstream.requests).toHaveLength(2);
});
