/** `xdp.test.ts` runs this. Whatever goes wrong, queries must be answered, and by XDP again afterwards. */
import { afterAll, expect, test } from "bun:test";
import { copyFileSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { burst, query, times } from "../support/dns.ts";
import { udpFrame } from "../support/frames.ts";
import { eventually } from "../support/harness.ts";
import { gated } from "../support/mock-upstream.ts";
import { bySocket, makeLink, packetSocket, shell } from "./link.ts";
import { ANSWER, asBinary, inProcess } from "./server.ts";

const link = await makeLink(0, { queues: 2 });
afterAll(() => link[Symbol.asyncDispose]());
const WORKERS = "workers = 2";

/** Clients that ask for hits and misses until `stop`, which gives every response code or error seen. */
function load(server) {
  let running = true;
  const outcomes = [];
  const clients = times(4, async (client) => {
    for (let n = 0; running && n < 20_000; n++) {
      const name = n % 2 ? "localhost" : `${n}.${client}.test`;
      outcomes.push(await server.ask(name, "A", client % 2 ? link.IPv4 : link.IPv6).then(({ rcode }) => rcode, String));
    }
  });
  return {
    async stop() {
      const target = outcomes.length + 40;
      await eventually(() => expect(outcomes.length).toBeGreaterThan(target)).finally(() => (running = false));
      await Promise.all(clients);
      return [...new Set(outcomes)];
    },
  };
}

async function pause({ pid }) {
  process.kill(pid, "SIGSTOP");
  const states = () =>
    readdirSync(`/proc/${pid}/task`).map((task) => readFileSync(`/proc/${pid}/task/${task}/status`, "utf8"));
  await eventually(() => states().forEach((status) => expect(status).toMatch(/State:\s*T/)));
  return { [Symbol.dispose]: () => void process.kill(pid, "SIGCONT") };
}

/** More than any ring holds, over every queue. */
function flood(server) {
  using wire = link.within(() => packetSocket("eth0"));
  const fields = {
    fromMac: link.clientMac,
    toMac: link.serverMac,
    from: "10.0.0.2",
    to: "10.0.0.1",
    toPort: server.port,
  };
  const frames = times(64, (n) => udpFrame({ ...fields, fromPort: 2000 + n, payload: query("localhost") }));
  for (let n = 0; n < 12_000; n++) wire.send(frames[n % 64]);
}

/** A flood's backlog may cost queries until it has drained. Then nothing is lost, through many turns of the rings. */
async function expectRecovery(server) {
  await eventually(() => server.askAround({ wait: 500 }), 20_000);
  await server.untilOnXdp();
  await server.reuseEveryFrame();
  await server.untilOnXdp();
}

test.each(["SIGKILL", "SIGTERM"])(
  "after %s nothing stays attached, and the next start takes the queues",
  async (signal) => {
    const toml = `${WORKERS}\nlisten_addresses = ['10.0.0.1:53']`;
    await using first = await asBinary(link, toml);
    expect(await link.hasProgram()).toBe(true);
    first.child.kill(signal);
    await first.child.exited;
    expect(await link.hasProgram()).toBe(false);
    await using _ = await asBinary(link, toml);
    const asked = async () => expect(await burst(53, [query("localhost")], 1, link.IPv4)).toHaveLength(1);
    expect((await bySocket(asked)).received).toBe(0);
  },
);

test("SIGTERM lets the queries in flight finish", async () => {
  const script = gated();
  await using server = await asBinary(link, WORKERS, { script });
  const replies = Promise.all(times(8, (n) => server.ask(`${n}.test`)));
  await eventually(() => expect(server.upstream.requests).toHaveLength(8));
  server.child.kill();
  await server.logged(/draining/);
  script.open();
  expect((await replies).map(({ data }) => data)).toEqual(times(8, () => ANSWER));
  expect(await server.child.exited).toBe(0);
});

test("replaced workers take up the queues, and leak no descriptor", async () => {
  await using server = await inProcess(link, WORKERS);
  const replace = async () => {
    await Promise.all(server.service.parts.pool.workers.map((worker) => worker.kill()));
    await server.untilOnXdp();
    return readdirSync("/proc/self/fd").length;
  };
  const before = await replace();
  await replace();
  expect(await replace()).toBeLessThan(before + 2);
  await expectRecovery(server);
});

test("queries that arrive while a worker is stuck are answered by the next", async () => {
  const code = `import { writeFileSync } from "node:fs";
    async function stick() {
      await 0;
      writeFileSync("stuck", "");
      for (;;);
    }
    export const pre = ({ name }) => (name === "stuck.test" ? stick() : undefined);`;
  await using server = await asBinary(link, "[[plugin]]\npath = 'p.js'", { files: { "p.js": code } });
  await server.ask("stuck.test", "A", { wait: 50 }).catch(() => {});
  await eventually(() => Bun.file(server.folder.path("stuck")).text());
  await server.askAround({ wait: 20_000 });
  await server.logged(/stuck in plugin/);
  await expectRecovery(server);
  expect(server.output().match(/stuck in plugin/g)).toHaveLength(1);
});

test("when the workers stand still, queries go to the kernel and wait in the sockets", async () => {
  await using server = await asBinary(link, WORKERS);
  const replies = [];
  {
    using _ = await pause(server.child);
    using tap = packetSocket(link.name);
    await eventually(async () => {
      replies.push(server.ask("lapsed.test", "A", { wait: 20_000 }));
      // The filter judges that a worker is stuck by the kernel's clock.
      await Bun.sleep(100);
      expect(tap.frames().some((frame) => frame.includes("lapsed"))).toBe(true);
    });
  }
  for (const reply of await Promise.all(replies)) expect(reply.data).toEqual(ANSWER);
  await server.untilOnXdp();
});

test("full rings drain", async () => {
  await using server = await asBinary(link, WORKERS);
  {
    using _ = await pause(server.child);
    flood(server);
  }
  await expectRecovery(server);
});

test.each([
  ["our end", "ip link set veth0"],
  ["the other end", `${link.there} ip link set eth0`],
])("service resumes after %s of the link was down, with replies owed", async (_, set) => {
  await shell(`${link.there} sh -c 'echo 1 > /proc/sys/net/ipv6/conf/eth0/keep_addr_on_down'`);
  await using server = await asBinary(link, WORKERS);
  {
    using _paused = await pause(server.child);
    flood(server);
    await shell(`${set} down`);
  }
  // The binary reads the host's addresses again meanwhile, on its own clock.
  await Bun.sleep(1200);
  await shell(`${set} up`);
  await expectRecovery(server);
  await eventually(() => server.askAround({ ...link.IPv6, wait: 1500 }));
  await server.untilOnXdp(link.IPv6);
  expect(server.output()).not.toContain("died");
});

test("a reload loses no query, and its policy holds on the rings", async () => {
  await using server = await inProcess(link, WORKERS);
  const clients = load(server);
  server.rewrite(`${WORKERS}\ndenied_clients = ['10.0.0.12']`);
  for (let round = 0; round < 3; round++)
    expect(await server.service.reload()).toEqual({ errors: [], needRestart: [] });
  expect(await clients.stop()).toEqual(["NOERROR"]);
  await server.untilOnXdp();
  expect((await server.ask("localhost", "A", { from: "10.0.0.12" })).rcode).toBe("REFUSED");
});

test("a change to [xdp] waits for a restart", async () => {
  await using server = await inProcess(link);
  server.rewrite("# [xdp]");
  expect(await server.service.reload()).toEqual({ errors: [], needRestart: [expect.stringMatching(/^xdp/)] });
  await server.service.parts.pool.workers[0].kill();
  await server.untilOnXdp();
});

test("SIGUSR2 loses no query, whether the new process fails or takes over", async () => {
  const wrap = ([binary, ...args], folder) => (copyFileSync(binary, folder.path("bin")), [folder.path("bin"), ...args]);
  await using server = await asBinary(link, WORKERS, { wrap });
  const { path } = server.folder;
  const successors = () =>
    Array.from(server.output().matchAll(/handing over to process (\d+)/g), ([, pid]) => Number(pid));
  async function signal(pid, done) {
    const clients = load(server);
    process.kill(pid, "SIGUSR2");
    await done().finally(async () => expect(await clients.stop()).toEqual(["NOERROR"]));
    await server.untilOnXdp();
  }

  renameSync(path("bin"), path("good"));
  writeFileSync(path("bin"), "#!/bin/sh\nexit 3\n", { mode: 0o755 });
  await signal(server.child.pid, () => server.logged(/exited with 3/));

  // This one fails late: it has the first interface by the time that it misses the second.
  renameSync(path("good"), path("bin"));
  server.rewrite(`${WORKERS}\n[xdp]\ninterfaces = ['veth0', 'absent0']`);
  await signal(server.child.pid, () => server.logged(/absent0[^]*exited with 1/));

  server.rewrite(WORKERS);
  try {
    await signal(server.child.pid, async () => expect(await server.child.exited).toBe(0));
  } finally {
    if (server.child.exitCode !== null) process.kill(successors().at(-1));
  }
  await eventually(async () => expect(await link.hasProgram()).toBe(false));
});
