/** Files that are replaced whole, when the disk is full, a start fails or a writer is killed. */
import { describe, expect, test } from "bun:test";
import { randomBytes, randomUUID } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { AtomicFile, replaceFile } from "../src/system/atomic-file.ts";
import { testCertificates } from "./support/certificates.ts";
import { times } from "./support/dns.ts";
import { BINARY, freePort, lacksNamespaces, ROOT, run, scratchFolder } from "./support/harness.ts";
import { mockUpstream } from "./support/mock-upstream.ts";
import { configFor, startBinary, startResolver } from "./support/resolver.ts";

const { cert, key } = testCertificates();

test.each([
  ["admin", (port) => `[admin]\nlisten_address = '127.0.0.1:${port}'`],
  ["DoH", (port) => `[local_doh]\nlisten_addresses = ['127.0.0.1:${port}']\ncert_file = 'cert'\ncert_key_file = 'key'`],
])("a start that fails on a busy %s port leaves the snapshot alone", async (_, listener) => {
  using upstream = await mockUpstream();
  using folder = scratchFolder({ cert, key });
  const state = `state_dir = '${folder.path("state")}'\n`;
  {
    await using first = await startResolver(state, [upstream]);
    await first.ask("example.com");
  }
  const snapshot = () => [
    readFileSync(folder.path("state/cache.snapshot")),
    statSync(folder.path("state/cache.snapshot")).ino,
  ];
  const before = snapshot();
  using busy = Bun.listen({ hostname: "127.0.0.1", port: await freePort(), socket: { data() {} } });
  folder.write("resolver.toml", configFor(await freePort(), state + listener(busy.port), [upstream]));
  const { status, stderr } = await run([BINARY], { cwd: folder.root });
  expect([status, stderr]).toEqual([1, expect.stringContaining(`${busy.port}`)]);
  expect(snapshot()).toEqual(before);
});

test("saving the cache removes what crashes left, and keeps the file private", async () => {
  using folder = scratchFolder({ "cache.snapshot.new": "half", [`.cache.snapshot.${randomUUID()}.part`]: "half" });
  using upstream = await mockUpstream();
  await (await startResolver(`state_dir = '${folder.root}'`, [upstream]))[Symbol.asyncDispose]();
  expect(readdirSync(folder.root).filter((name) => name.includes("snapshot"))).toEqual(["cache.snapshot"]);
  expect(statSync(folder.path("cache.snapshot")).mode & 0o777).toBe(0o600);
});

test("a new draft removes a dead writer's, and neither a live writer's nor another file's", () => {
  const other = `.list.txt.${randomUUID()}.part`;
  using folder = scratchFolder({ [`.list.${randomUUID()}.part`]: "half", [other]: "half" });
  using live = new AtomicFile(folder.path("list"));
  live.write("second");
  replaceFile(folder.path("list"), "first");
  live.commit();
  expect(readdirSync(folder.root).toSorted()).toEqual([other, "list"]);
  expect(readFileSync(folder.path("list"), "utf8")).toBe("second");
});

describe.skipIf(lacksNamespaces())("on a disk of 16 kB", () => {
  /** Runs `script` with such a disk at ./disk, and then lists the disk in ./left. */
  const onSmallDisk = (script, ...args) => [
    ...["unshare", "-rm", "sh", "-c"],
    `mkdir disk && mount -t tmpfs -o size=16k tmpfs disk && { ${script}; ls -A disk > left; }`,
    ...args,
  ];

  test("a snapshot that does not fit leaves the old one, and nothing else", async () => {
    using upstream = await mockUpstream();
    const script = `echo old > disk/cache.snapshot; trap 'kill $!; wait' TERM; "$0" "$@" & wait; cp disk/cache.snapshot kept`;
    await using resolver = await startBinary("state_dir = 'disk'", [upstream], {
      wrap: (command) => onSmallDisk(script, ...command),
    });
    for (const name of times(200, (n) => `${n}.${"x".repeat(60)}.test`)) await resolver.ask(name);
    await resolver.stop();
    expect(resolver.output()).toMatch(/could not save the cache: ENOSPC/);
    expect(readFileSync(resolver.folder.path("left"), "utf8").match(/.*snapshot.*/g)).toEqual(["cache.snapshot"]);
    expect(readFileSync(resolver.folder.path("kept"), "utf8")).toBe("old\n");
  });

  test("a rotated log that cannot be compressed stays as it is, alone", async () => {
    const backup = "q-2026-01-01T00-00-00.000.log";
    using folder = scratchFolder({
      [backup]: randomBytes(12_000),
      "tidy.ts": `import { tidyBackups } from "${ROOT}/src/observe/logs/backups.ts";
        await tidyBackups("disk/q.log", { maxAgeMs: Infinity, maxBackups: 1 }, 0);`,
    });
    const { stderr } = await run(onSmallDisk(`cp ${backup} disk; "$0" tidy.ts`, process.execPath), {
      cwd: folder.root,
    });
    expect(stderr).toContain("ENOSPC");
    expect(readFileSync(folder.path("left"), "utf8")).toBe(`${backup}\n`);
  });
});
