import { expect, test } from "bun:test";
import { fstatSync } from "node:fs";
import { bindSocket } from "../src/listeners/bind.ts";
import { libc } from "../src/system/libc.ts";
import { trackAdopted, adoptedFds, detachAdopted } from "../src/system/adopted-sockets.ts";
import { times } from "./support/dns.ts";
import { eventually } from "./support/harness.ts";
import { mockUpstream } from "./support/mock-upstream.ts";
import { startBinary } from "./support/resolver.ts";

test.concurrent.each([
  ["a UDP query's hook", "pre", "await 0", false, ""],
  ["a UDP query's hook, without batching", "pre", "await 0", false, "udp_batching = false"],
  ["a TCP query's hook", "pre", "await 0", true, ""],
  ["the hook on an upstream's reply", "post", "await 0", false, ""],
  // A real timer's callback is the case under test.
  ["a timer", "pre", "await Bun.sleep(1)", false, ""],
])("queries that arrive while a worker is stuck in %s are answered by the next", async (_, hook, wait, tcp, toml) => {
  const code = `import { writeFileSync } from "node:fs";
    export async function ${hook}({ name }) {
      if (name !== "stuck.test") return;
      ${wait};
      writeFileSync("stuck", "");
      for (;;);
    }`;
  using upstream = await mockUpstream();
  await using resolver = await startBinary(`${toml}\n[[plugin]]\npath = 'p.js'`, [upstream], {
    files: { "p.js": code },
  });
  await resolver.ask("stuck.test", "A", { tcp, wait: 300 }).catch(() => {});
  await eventually(() => Bun.file(resolver.folder.path("stuck")).text());
  const replies = await Promise.all(
    times(40, (n) => resolver.ask(`${n}.test`, "A", { tcp: n % 4 === 0, wait: 15_000 })),
  );
  expect(replies.map(({ rcode }) => rcode)).toEqual(times(40, () => "NOERROR"));
  await resolver.logged(/stuck in plugin/);
});

test.concurrent("so are connections that were ready in the turn in which it stuck", async () => {
  const code = `import { writeFileSync } from "node:fs";
    export async function pre({ name }) {
      // Blocks the binary's worker for real, while connections queue in the kernel.
      if (name === "slow.test") setTimeout(() => (writeFileSync("slow", ""), Bun.sleepSync(700)));
      await 0;
      while (name === "stuck.test");
    }`;
  using upstream = await mockUpstream();
  await using resolver = await startBinary("[[plugin]]\npath = 'p.js'", [upstream], { files: { "p.js": code } });
  const slow = resolver.ask("slow.test", "A", { tcp: true, wait: 2000 }).catch(() => {});
  await eventually(() => Bun.file(resolver.folder.path("slow")).text());
  await resolver.ask("stuck.test", "A", { wait: 50 }).catch(() => {});
  const replies = await Promise.all(times(8, (n) => resolver.ask(`${n}.test`, "A", { tcp: true, wait: 15_000 })));
  expect(replies.map(({ rcode }) => rcode)).toEqual(times(8, () => "NOERROR"));
  await Promise.all([slow, resolver.logged(/stuck/)]);
});

test("a descriptor is either closed by its thread or recalled, never both", () => {
  const [returned, held] = times(2, () => bindSocket("udp", { host: "127.0.0.1", port: 0 }, { shared: false }));
  const inodes = () => [returned, held].map((fd) => fstatSync(fd).ino);
  const before = inodes();
  const closed = [];
  trackAdopted(returned, () => closed.push(returned)).close();
  const adopted = trackAdopted(held, () => closed.push(held));
  detachAdopted(adoptedFds.subarray(adoptedFds.indexOf(held)).subarray(0, 1));
  adopted.close();
  expect(closed).toEqual([returned]);
  expect(adoptedFds).not.toContain(returned);
  expect(inodes().map((inode, at) => inode === before[at])).toEqual([true, false]);
  for (const fd of [returned, held]) libc.close(fd);
});
