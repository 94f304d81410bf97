import { expect, test } from "bun:test";
import { chmodSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { ask, times } from "./support/dns.ts";
import { eventually, freePort, run, scratchFolder } from "./support/harness.ts";
import { a, mockUpstream } from "./support/mock-upstream.ts";
import { configFor, resolverWith } from "./support/resolver.ts";

test("workers share one cache, which outlives them all", async () => {
  await using resolver = await resolverWith(undefined, "workers = 3");
  const askAll = () => Promise.all(times(30, (n) => resolver.ask("example.com", "A", { tcp: n % 2 === 0 })));
  await askAll();
  await Promise.all(resolver.service.parts.pool.workers.map((worker) => worker.kill()));
  expect((await askAll()).map((reply) => reply.data)).toEqual(times(30, () => ["192.0.2.1"]));
  expect(resolver.upstream.requests).toHaveLength(1);
  await resolver.logged(/worker 3 died/);
});

test("a worker that dies during a miss leaves no claim on the name", async () => {
  await using resolver = await resolverWith(() => undefined, "workers = 2\ntimeout = 60000");
  const abandoned = Promise.allSettled(times(8, (n) => resolver.ask(`${n}.test`, "A", { wait: 300 })));
  await eventually(() => expect(resolver.upstream.requests).toHaveLength(8));
  resolver.upstream.script = ({ name }) => ({ answers: [a(name)] });
  await Promise.all(resolver.service.parts.pool.workers.map((worker) => worker.kill()));
  for (let n = 0; n < 32; n++) expect((await resolver.ask(`${n % 8}.test`)).rcode).toBe("NOERROR");
  await abandoned;
});

test("replacing workers leaks no descriptor", async () => {
  await using resolver = await resolverWith();
  const replace = async () => {
    await resolver.service.parts.pool.workers[0].kill();
    await resolver.ask("example.com", "A", { tcp: true });
    return readdirSync("/proc/self/fd").length;
  };
  const before = await replace();
  for (let round = 0; round < 4; round++) await replace();
  expect(await replace()).toBeLessThan(before + 5);
});

// The replacement reads its code as the new user, so the fixture is bundled into a folder that anyone may read.
test.if(process.getuid() === 0)("a worker is replaced after user_name has dropped privileges", async () => {
  using upstream = await mockUpstream();
  const port = await freePort();
  using folder = scratchFolder({ "resolver.toml": configFor(port, "user_name = 'nobody'", [upstream]) });
  chmodSync(folder.root, 0o755);
  const entries = ["support/kill-worker.ts", "../src/runtime/worker/worker-thread.ts"].map((file) =>
    join(import.meta.dir, file),
  );
  await run([
    process.execPath,
    "build",
    ...entries,
    "--target=bun",
    "--entry-naming=[name].ts",
    "--outdir",
    folder.path("system"),
  ]);
  folder.write("runtime/worker/worker-thread.ts", await Bun.file(folder.path("system/worker-thread.ts")).text());
  await using child = Bun.spawn([process.execPath, "--no-install", "system/kill-worker.ts"], { cwd: folder.root });
  const { value } = await child.stdout.getReader().read();
  expect(Buffer.from(value).toString()).toMatch(/^killed as uid [1-9]/);
  for (const tcp of [false, true]) expect((await ask(port, "example.com", "A", { tcp })).data).toEqual(["192.0.2.1"]);
});
