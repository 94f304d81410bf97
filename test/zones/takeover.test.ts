/** Dynamic records where two processes meet. */
import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { watchSuccessor } from "../../src/runtime/main/successor.ts";
import { BINARY, eventually, freePort, lacks, run, scratchFolder } from "../support/harness.ts";
import { ask } from "../support/dns.ts";
import { startRedis } from "../support/redis.ts";
import { configFor, startBinary } from "../support/resolver.ts";
import { startSuccession, startWriters } from "../support/takeover.ts";
import { txt, update, ZONE_FILES, zoneToml } from "../support/tsig.ts";

const NO_UPSTREAM = [{ url: "udp://127.0.0.1:9" }];
const ON_DISK = "state_dir = 'state'";

async function expectNoLoss(top, tables = "") {
  await using server = await startSuccession(`workers = 2\n${top}`, tables);
  await using writers = startWriters(server, 32);
  for (let round = 0; round < 2; round++) {
    await writers.progress();
    await server.takeOver();
  }
  await writers.progress();
  await writers[Symbol.asyncDispose]();
  expect(await writers.lost()).toEqual([]);
  expect(server.output()).not.toMatch(/carries on|locked/);
}

test.each([ON_DISK, ""])("takeovers with %p lose no acknowledged update", (top) => expectNoLoss(top));

test.skipIf(lacks("redis-server")).each([ON_DISK, ""])("nor do they with %p and Redis", async (top) => {
  await using redis = await startRedis();
  await expectNoLoss(top, redis.toml);
});

test("after a successor has failed, updates are taken again and the PID file is right", async () => {
  const wrap = (command, folder) => {
    const script = folder.write("bin", "#!/bin/sh\necho $$ > pid\nkill -KILL $$\n");
    return ["bash", "-c", `chmod +x "$0"; exec -a "$0" "$@" -pidfile pid`, script, ...command];
  };
  await using server = await startBinary(zoneToml(ON_DISK), NO_UPSTREAM, { ...ZONE_FILES, wrap });
  server.child.kill("SIGUSR2");
  await server.logged(/carries on/);
  expect(await update(server.port, [txt("new.dyn.test", "x")])).toBe("NOERROR");
  expect(Number(readFileSync(server.folder.path("pid"), "utf8"))).toBe(server.child.pid);
});

test("a successor that hangs is killed", async () => {
  await using successor = Bun.spawn(["sleep", "20"]);
  expect(await watchSuccessor(successor, new Promise(() => {}), 10)).toMatch(/was not serving/);
  await successor.exited;
  expect(successor.signalCode).toBe("SIGKILL");
});

test.each([0, 50])("a successor that says so after %d ms, with a limit of 10, is left running", async (ms) => {
  await using successor = Bun.spawn(["sleep", "0.5"]);
  // Real time, since the limit races a real process and its signals.
  expect(await watchSuccessor(successor, Bun.sleep(ms), 10)).toBe("exited with 0");
});

test("a second resolver with dynamic records refuses the state_dir and names the first, after a takeover too", async () => {
  using state = scratchFolder();
  const top = `state_dir = '${state.root}'`;
  await using first = await startSuccession(top);
  const config = configFor(await freePort(), zoneToml(top), NO_UPSTREAM);
  using folder = scratchFolder({ ...ZONE_FILES.files, "resolver.toml": config });
  for (let round = 0; round < 2; round++) {
    if (round > 0) await first.takeOver();
    expect(await update(first.port, [txt("new.dyn.test", `${round}`)])).toBe("NOERROR");
    const { status, stderr } = await run([BINARY], { cwd: folder.root });
    expect(stderr).toContain(`another resolver, process ${first.pid()},`);
    expect(status).toBe(1);
  }

  const keyless = zoneToml(top).replace(/update_keys.*/, "");
  await using second = await startBinary(keyless, NO_UPSTREAM, ZONE_FILES);
  second.folder.write("resolver.toml", configFor(second.port, zoneToml(top), NO_UPSTREAM));
  second.child.kill("SIGHUP");
  await second.logged(new RegExp(`process ${first.pid()},[^]*not reloaded`));
});

test("an update that follows the first answer is taken", async () => {
  const port = await freePort();
  const config = configFor(port, zoneToml(`workers = 4\n${ON_DISK}`, "[query_log]\nfile = 'queries.log'"), NO_UPSTREAM);
  using folder = scratchFolder({ ...ZONE_FILES.files, "resolver.toml": config });
  await using _ = Bun.spawn([BINARY], { cwd: folder.root, stderr: "ignore" });
  await eventually(() => ask(port, "www.dyn.test", "A", { tcp: true }));
  expect(await update(port, [txt("new.dyn.test", "x")])).toBe("NOERROR");
});
