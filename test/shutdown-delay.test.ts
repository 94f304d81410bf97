import { expect, test } from "bun:test";
import { eventually, freePort } from "./support/harness.ts";
import { mockUpstream } from "./support/mock-upstream.ts";
import { startBinary } from "./support/resolver.ts";

test("after SIGTERM it is alive and serves, but is not ready, until a second signal", async () => {
  using upstream = await mockUpstream();
  const admin = `127.0.0.1:${await freePort()}`;
  const status = async (path) => (await fetch(`http://${admin}${path}`)).status;
  await using binary = await startBinary(`shutdown_delay = 600\n[admin]\nlisten_address = '${admin}'`, [upstream]);
  await eventually(async () => expect(await status("/readyz")).toBe(200));
  binary.child.kill("SIGTERM");
  await binary.logged(/no longer ready/);
  expect([await status("/healthz"), await status("/readyz")]).toEqual([200, 503]);
  for (const tcp of [false, true]) expect((await binary.ask(`${tcp}.example.com`, "A", { tcp })).rcode).toBe("NOERROR");
  expect(await binary.stop()).toBe(0);
  expect(binary.output()).toContain("stopped after");
});

test.each([
  ["SIGTERM", 1, true],
  ["SIGINT", 600, false],
])("%s ends it with shutdown_delay = %d", async (signal, seconds, waits) => {
  using upstream = await mockUpstream();
  await using binary = await startBinary(`shutdown_delay = ${seconds}`, [upstream]);
  const since = performance.now();
  binary.child.kill(signal);
  expect(await binary.child.exited).toBe(0);
  if (waits) expect(performance.now() - since).toBeGreaterThan(1000);
});

test("a process that is being replaced does not wait", async () => {
  using upstream = await mockUpstream();
  await using binary = await startBinary("shutdown_delay = 600", [upstream]);
  binary.child.kill("SIGUSR2");
  await binary.logged(/handing over to process/);
  try {
    await eventually(() => expect(binary.child.exitCode).toBe(0));
  } finally {
    process.kill(Number(/handing over to process (\d+)/.exec(binary.output())[1]), "SIGINT");
  }
});
