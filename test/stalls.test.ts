/** Nothing that stalls outside the resolver may stop it: a reader of its log, or the writer of a file that it reads. */
import { expect, test } from "bun:test";
import { appendFileSync, closeSync, constants, openSync, readSync, rmSync, writeFileSync } from "node:fs";
import { times } from "./support/dns.ts";
import { BINARY, eventually, freePort, run, scratchFolder } from "./support/harness.ts";
import { mockUpstream } from "./support/mock-upstream.ts";
import { configFor, startBinary } from "./support/resolver.ts";

const NO_UPSTREAM = [{ url: "udp://127.0.0.1:9" }];

/** A resolver that has had 2 MB of errors to log, to a pipe that nobody has read. */
async function withStalledLog(toml) {
  const admin = `127.0.0.1:${await freePort()}`;
  const config = configFor(await freePort(), `${toml}\n[admin]\nlisten_address = '${admin}'`, NO_UPSTREAM);
  const folder = scratchFolder({ "resolver.toml": config });
  await run(["mkfifo", folder.path("log")]);
  const reader = openSync(folder.path("log"), constants.O_RDONLY | constants.O_NONBLOCK);
  const child = Bun.spawn(["sh", "-c", 'exec "$0" >log 2>&1', BINARY], { cwd: folder.root });
  const get = (path) => fetch(`http://${admin}${path}`, { proxy: false, signal: AbortSignal.timeout(5000) });
  await eventually(async () => expect((await get("/readyz")).status).toBe(200));
  appendFileSync(folder.path("resolver.toml"), times(1000, (n) => `\n${"k".repeat(2000)}${n} = 1`).join(""));
  child.kill("SIGHUP");
  const dropped = async () =>
    Number(/^\w*log_lines_dropped_total (\d+)/m.exec(await (await get("/metrics")).text())[1]);
  return {
    child,
    reader,
    dropped,
    [Symbol.dispose]() {
      child.kill("SIGKILL");
      closeSync(reader);
      folder[Symbol.dispose]();
    },
  };
}

test.each(["", "log_file = '/dev/stdout'"])(
  "a stalled log holds up neither the admin port nor SIGTERM: %p",
  async (toml) => {
    using resolver = await withStalledLog(toml);
    await eventually(async () => expect(await resolver.dropped()).toBeGreaterThan(0));
    resolver.child.kill();
    expect(await resolver.child.exited).toBe(0);
  },
);

test("a reader that catches up gets whole lines, and the number that it missed", async () => {
  using resolver = await withStalledLog("");
  await eventually(async () => expect(await resolver.dropped()).toBeGreaterThan(0));
  const dropped = await resolver.dropped();
  const chunk = Buffer.alloc(1 << 16);
  let log = "";
  await eventually(() => {
    log += chunk.toString("utf8", 0, readSync(resolver.reader, chunk));
    expect(log.slice(-100)).toContain(`dropped ${dropped} log lines`);
  });
  const lines = log.trimEnd().split("\n");
  expect(lines.filter((line) => !/^\[[\d :-]+\] \[\w+\] [^[]*$/.test(line))).toEqual([]);
  // One more line says that the reload failed, and a warning that the upstream is down may be among those dropped.
  expect(lines.filter((line) => line.includes("[ERROR]")).length + dropped).toBeOneOf([1001, 1002]);
});

const FILES = { list: "ads.example\n", cloak: "a.example 192.0.2.1\n", "hook.ts": "export function pre() {}" };
const TOML = "cloaking_rules = 'cloak'\n[lists.ads]\nfiles = ['list']\n[[plugin]]\npath = 'hook.ts'";

test.each([...Object.keys(FILES), "resolver.toml"])("a pipe in place of %s fails one reload", async (name) => {
  using upstream = await mockUpstream();
  await using resolver = await startBinary(TOML, [upstream], { files: FILES });
  const path = resolver.folder.path(name);
  const text = await Bun.file(path).text();
  rmSync(path);
  await run(["mkfifo", path]);
  resolver.child.kill("SIGHUP");
  await resolver.logged(new RegExp(`${name}.*a regular file[^]*was not reloaded`));
  rmSync(path);
  writeFileSync(path, text);
  resolver.child.kill("SIGHUP");
  await resolver.logged(/configuration reloaded/);
});

test("a list may be a pipe whose writer comes late", async () => {
  using folder = scratchFolder({ "resolver.toml": configFor(5398, "[lists.ads]\nfiles = ['list']", NO_UPSTREAM) });
  // The binary gives no sign that it waits for the pipe, so the writer is late by real time.
  const script = `mkfifo list; (sleep 0.3; printf 'a.example\\nb.example\\n' >list) & exec "$0" lists --json`;
  const { stdout } = await run(["sh", "-c", script, BINARY], { cwd: folder.root });
  expect(stdout).toContain('"loaded": 2');
});

test("an endless device in place of the configuration is refused", async () => {
  const { stderr } = await run([BINARY, "--check-config", "--config", "/dev/zero"]);
  expect(stderr).toContain("more than the limit");
});

test("SIGUSR1 is ignored", async () => {
  using upstream = await mockUpstream();
  await using resolver = await startBinary("", [upstream]);
  resolver.child.kill("SIGUSR1");
  await resolver.logged(/SIGUSR1 is ignored/);
  expect((await resolver.ask("a.example")).answers).toHaveLength(1);
});
