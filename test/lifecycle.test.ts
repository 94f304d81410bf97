/** Stopping, socket activation, and handing over to a new binary. */
import { expect, test } from "bun:test";
import { copyFileSync, renameSync, writeFileSync } from "node:fs";
import { bindSocket } from "../src/listeners/bind.ts";
import { libc } from "../src/system/libc.ts";
import { testCertificates } from "./support/certificates.ts";
import { ask, decode, query, times } from "./support/dns.ts";
import { sendDoq } from "./support/doq-client.ts";
import { BINARY, eventually, freePort, run, scratchFolder } from "./support/harness.ts";
import { gated, mockUpstream } from "./support/mock-upstream.ts";
import { configFor, startBinary } from "./support/resolver.ts";

const { ca, cert, key } = testCertificates();
const files = { "cert.pem": cert, "key.pem": key };
const dot = (addresses) =>
  `[local_dot]\nlisten_addresses = [${addresses}]\ncert_file = 'cert.pem'\ncert_key_file = 'key.pem'`;

/** Clients on UDP, TCP and DoT that ask new names until `stop`, which gives every response code or error seen. */
function load(port, tlsPort) {
  let running = true;
  const outcomes = [];
  const ways = [
    [port, {}],
    [port, { tcp: true }],
    [tlsPort, { tcp: true, ca }],
  ];
  const clients = [...ways, ...ways].map(async ([to, options], client) => {
    for (let n = 0; running && n < 20_000; n++) {
      outcomes.push(await ask(to, `${n}.${client}.test`, "A", options).then(({ rcode }) => rcode, String));
    }
  });
  return {
    progress() {
      const target = outcomes.length + 60;
      return eventually(() => expect(outcomes.length).toBeGreaterThan(target));
    },
    async stop() {
      running = false;
      await Promise.all(clients);
      return [...new Set(outcomes)];
    },
  };
}

test("SIGTERM lets the queries in flight finish", async () => {
  const script = gated();
  using upstream = await mockUpstream(script);
  await using resolver = await startBinary("workers = 2", [upstream]);
  const replies = Promise.all(times(6, (n) => resolver.ask(`${n}.test`, "A", { tcp: n % 2 === 0 })));
  await eventually(() => expect(upstream.requests).toHaveLength(6));
  resolver.child.kill();
  await resolver.logged(/draining/);
  await Bun.sleep(400); // Past the grace that idle connections get, by the binary's own clock.
  script.open();
  expect((await replies).map((reply) => reply.rcode)).toEqual(times(6, () => "NOERROR"));
  expect(await resolver.child.exited).toBe(0);
});

test("with socket activation, a restart fails no query on UDP, TCP or DoT", async () => {
  using upstream = await mockUpstream();
  const [port, tlsPort] = [await freePort(), await freePort()];
  const sockets = [
    ["udp", port],
    ["tcp", port],
    ["tcp", tlsPort],
  ];
  const fds = sockets.map(([kind, at]) => bindSocket(kind, { host: "127.0.0.1", port: at }, { shared: true }));
  const toml = configFor(port, `listen_addresses = []\nworkers = 2\n${dot("")}`, [upstream]);
  using folder = scratchFolder({ ...files, "resolver.toml": toml });
  const activate = () =>
    Bun.spawn(["sh", "-c", `LISTEN_PID=$$ LISTEN_FDS=3 LISTEN_FDNAMES=dns:dns:dot exec "$0"`, BINARY], {
      cwd: folder.root,
      stdio: ["ignore", "ignore", "ignore", ...fds],
    });
  const clients = load(port, tlsPort);
  for (let round = 0; round < 2; round++) {
    await using _ = activate();
    await clients.progress();
  }
  await using _ = activate();
  expect(await clients.stop()).toEqual(["NOERROR"]);
  fds.forEach((fd) => libc.close(fd));
});

test("SIGUSR2 hands over to a new binary with no failed query, and survives a broken one", async () => {
  using upstream = await mockUpstream();
  const tlsPort = await freePort();
  const wrap = ([binary, ...args], folder) => (copyFileSync(binary, folder.path("bin")), [folder.path("bin"), ...args]);
  await using resolver = await startBinary(`workers = 2\n${dot(`'127.0.0.1:${tlsPort}'`)}`, [upstream], {
    files,
    wrap,
  });
  const { path } = resolver.folder;
  const clients = load(resolver.port, tlsPort);
  await clients.progress();

  renameSync(path("bin"), path("good"));
  writeFileSync(path("bin"), "#!/bin/sh\nexit 3\n", { mode: 0o755 });
  resolver.child.kill("SIGUSR2");
  await resolver.logged(/exited with 3/);

  renameSync(path("good"), path("bin"));
  resolver.child.kill("SIGUSR2");
  await resolver.logged(/handing over to process[^]*handing over to process/);
  const successor = Number([...resolver.output().matchAll(/to process (\d+)/g)][1][1]);
  try {
    expect(await resolver.child.exited).toBe(0);
    await clients.progress();
    expect(await clients.stop()).toEqual(["NOERROR"]);
  } finally {
    process.kill(successor);
  }
});

test("a successor takes up DoQ and the blocking pause", async () => {
  using upstream = await mockUpstream();
  const [quicPort, adminPort] = [await freePort(), await freePort()];
  const doq = dot(`'127.0.0.1:${quicPort}'`).replace("local_dot", "local_doq");
  const toml = `[lists.ads]\nrules = ['ads.test']\n[admin]\nlisten_address = '127.0.0.1:${adminPort}'\n${doq}`;
  await using resolver = await startBinary(toml, [upstream], { files });
  expect((await run([BINARY, "blocking", "pause"], { cwd: resolver.folder.root })).status).toBe(0);
  resolver.child.kill("SIGUSR2");
  await resolver.logged(/handing over to process/);
  try {
    await resolver.child.exited;
    const answer = async () => decode(await sendDoq(quicPort, query("ads.test"), { ca })).data;
    await eventually(async () => expect(await answer()).toEqual(["192.0.2.1"]), 20_000);
  } finally {
    process.kill(Number(/to process (\d+)/.exec(resolver.output())[1]));
  }
});
