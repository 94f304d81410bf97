/** `xdp.test.ts` runs this. What setting XDP up needs, what is said when it is lacking, and what idling costs. */
import { afterAll, describe, expect, test } from "bun:test";
import { chmodSync, copyFileSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { checked, libc } from "../../src/system/libc.ts";
import { encodeSockaddr, Family, SocketType } from "../../src/system/sockaddr.ts";
import { burst, query, times } from "../support/dns.ts";
import { BINARY, eventually, ROOT, run, scratchFolder } from "../support/harness.ts";
import { mockUpstream } from "../support/mock-upstream.ts";
import { configFor } from "../support/resolver.ts";
import { makeLink, shell } from "./link.ts";
import { ANSWER, asBinary, tomlFor, untilCounted } from "./server.ts";

const link = await makeLink(0);
afterAll(() => link[Symbol.asyncDispose]());

const DROP_IN = readFileSync(join(ROOT, "scripts/deploy/xdp.conf"), "utf8");
const GRANTED = /^AmbientCapabilities=(.*)/m.exec(DROP_IN)[1].split(" ");

/** Runs a copy of the binary as nobody, with these capabilities and this limit on locked memory. */
const unprivileged =
  (capabilities, lockedBytes) =>
  ([binary, ...args], folder) => {
    chmodSync(folder.root, 0o755);
    copyFileSync(binary, folder.path("bin"));
    const set = ["-all", ...capabilities.map((name) => `+${name.slice("CAP_".length).toLowerCase()}`)].join();
    const sets = ["inh-caps", "ambient-caps", "bounding-set"].map((name) => `--${name}=${set}`);
    const user = ["--reuid=65534", "--regid=65534", "--clear-groups", "--no-new-privs"];
    return ["prlimit", `--memlock=${lockedBytes}`, "setpriv", ...user, ...sets, folder.path("bin"), ...args];
  };

async function runWith(toml, words = [], wrap = (command, _) => command) {
  using folder = scratchFolder({ "resolver.toml": configFor(5300, tomlFor(link, `offline_mode = true\n${toml}`)) });
  return await run(wrap([BINARY, ...words], folder), { cwd: folder.root, timeout: 10_000 });
}

const threadsOf = (pid, file) =>
  readdirSync(`/proc/${pid}/task`).map((task) => readFileSync(`/proc/${pid}/task/${task}/${file}`, "utf8"));

describe("the start fails, with the cause and the fix, for", () => {
  async function expectRefusal(pattern, toml, wrap = undefined) {
    const { status, stderr } = await runWith(toml, [], wrap);
    expect(stderr).toMatch(pattern);
    expect(stderr).not.toMatch(/listening on|\n\s+at /);
    expect(status).toBe(1);
  }

  test("an unknown interface", async () => {
    await expectRefusal(
      /absent0: there is no such interface.*this host has veth0/,
      "[xdp]\ninterfaces = ['veth0', 'absent0']",
    );
    expect(await link.hasProgram()).toBe(false);
  });

  test.each(["CAP_BPF", "CAP_NET_ADMIN", "CAP_NET_RAW"])("want of %s", async (missing) => {
    await expectRefusal(
      new RegExp(missing),
      "",
      unprivileged(
        GRANTED.filter((name) => name !== missing),
        8 << 20,
      ),
    );
  });

  test("too little locked memory", async () => {
    const wrap = unprivileged(GRANTED, 65_536);
    await expectRefusal(/too little memory may be locked.*LimitMEMLOCK/, "", wrap);
  });

  test("another XDP program, which keeps its place", async () => {
    await using first = await asBinary(link);
    await expectRefusal(/veth0[^]*another[^]*program/i, "");
    await first.untilOnXdp();
  });
});

test("the drop-in's capabilities are enough, and a takeover works with them", async () => {
  await using server = await asBinary(link, "workers = 2", { wrap: unprivileged(GRANTED, 8 << 20) });
  await server.untilOnXdp();
  server.child.kill("SIGUSR2");
  await server.logged(/handing over to process/);
  try {
    await eventually(() => expect(server.child.exitCode, server.output()).toBe(0), 20_000);
    await server.untilOnXdp();
  } finally {
    process.kill(Number(/to process (\d+)/.exec(server.output())[1]));
  }
  await eventually(async () => expect(await link.hasProgram()).toBe(false));
});

test("under user_name no capability is kept, new addresses are followed, and SIGUSR2 is refused", async () => {
  await using server = await asBinary(link, "user_name = 'nobody'\nworkers = 2\nlisten_addresses = ['0.0.0.0:$PORT']");
  for (const status of threadsOf(server.child.pid, "status")) expect(status).toMatch(/Uid:\s+[1-9][^]*CapPrm:\s+0+\n/);
  expect((await server.ask("a.test")).data).toEqual(ANSWER);
  await shell("ip addr add 10.0.0.53/24 dev veth0");
  await server.untilOnXdp({ host: "10.0.0.53" });
  expect((await server.ask("b.test", "A", { host: "10.0.0.53" })).data).toEqual(ANSWER);
  server.child.kill("SIGUSR2");
  await server.logged(/user_name/);
  expect(server.output()).not.toContain("handing over");
  await server.untilOnXdp();
});

test.each([
  ["an IPv4 wildcard", "0.0.0.0", ["@10.0.0.1", "@10.0.0.54"]],
  ["a dual-stack wildcard", "::", ["@10.0.0.54", "@fd00:1::54", "@fe80::1%eth0", "-b fe80::2%eth0 @fd00:1::54"]],
])("%s from socket activation is served, from the address asked", async (_, host, servers) => {
  await shell("ip addr replace 10.0.0.54/24 dev veth0; ip addr replace fd00:1::54/64 dev veth0 nodad preferred_lft 0");
  const isIPv6 = host.includes(":");
  const fd = checked(libc.socket(isIPv6 ? Family.IPv6 : Family.IPv4, SocketType.Udp, 0));
  checked(libc.bind(fd, encodeSockaddr(host, new Uint8Array(isIPv6 ? 16 : 4), 53), 28));
  using upstream = await mockUpstream();
  const toml = configFor(53, tomlFor(link, "listen_addresses = []"), [{ url: `tcp://127.0.0.1:${upstream.port}` }]);
  using folder = scratchFolder({ "resolver.toml": toml });
  await using _resolver = Bun.spawn(["sh", "-c", `LISTEN_PID=$$ LISTEN_FDS=1 exec "$0"`, BINARY], {
    cwd: folder.root,
    stdio: ["ignore", "ignore", "ignore", fd],
  });
  libc.close(fd);
  let names = 0;
  for (const words of servers) {
    const kdig = () => `${link.there} kdig +short +retry=0 +time=8 ${words} ${names++}.test ${names - 1}.test`;
    await untilCounted(async () => expect(await shell(kdig())).toMatch(/^192.0.2.1\s+192.0.2.1\n$/), {
      received: 0,
      sent: 1,
    });
  }
});

test("doctor tells the mode that the log does, once there is one", async () => {
  const finding = async () =>
    JSON.parse((await runWith("", ["doctor", "--json"])).stdout).findings.filter(({ check }) => /xdp/i.test(check));
  expect(await finding()).toMatchObject([{ status: "unknown", detail: expect.stringContaining("not attached") }]);
  await using server = await asBinary(link);
  await server.logged(/XDP on veth0: driver mode, copying, 1 queue\n/);
  expect(await finding()).toMatchObject([{ status: "ok", detail: "driver mode, copying, 1 queue" }]);
  await server.untilOnXdp();
});

test("an idle server sleeps: after a burst, with its link down, and with its link gone", async () => {
  const other = await makeLink(1, { queues: 2 });
  await using server = await asBinary(other, "listen_addresses = ['0.0.0.0:$PORT']");
  const { pid } = server.child;
  const wakeUps = () =>
    threadsOf(pid, "status").reduce(
      (sum, status) => sum + Number(/^voluntary_ctxt_switches:\s*(\d+)/m.exec(status)[1]),
      0,
    );
  /** A thread that polls on a timer wakes often. One that spins is never found asleep. */
  const expectSleep = () =>
    eventually(async () => {
      const before = wakeUps();
      let asleep = 0;
      for (let look = 0; look < 20; look++) {
        // The kernel counts wake-ups over real time.
        await Bun.sleep(25);
        if (threadsOf(pid, "status").every((status) => /State:\s*S/.test(status))) asleep++;
      }
      expect(asleep).toBeGreaterThan(14);
      expect(wakeUps() - before).toBeLessThan(100);
    }, 15_000);
  for (let round = 0; round < 10; round++)
    await burst(
      server.port,
      times(100, () => query("localhost")),
      100,
      other.IPv4,
    );
  await server.untilOnXdp();
  await expectSleep();
  await shell("ip link set veth1 down");
  await expectSleep();
  await other[Symbol.asyncDispose]();
  await expectSleep();
  expect((await server.ask("a.test", "A", link.IPv4)).data).toEqual(ANSWER);
  expect(server.output()).not.toContain("died");
});
