import { afterAll, expect, test } from "bun:test";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { version } from "../../package.json";
import { testCertificates } from "../support/certificates.ts";
import { eventually, freePort, ROOT, run, scratchFolder } from "../support/harness.ts";
import { mockDoh } from "../support/mock-doh.ts";
import { a, mockUpstream, NXDOMAIN } from "../support/mock-upstream.ts";
import { configFor, resolverWith } from "../support/resolver.ts";
import { dohStamp, plainStamp, relayStamp } from "../support/stamps.ts";

const MAIN = [process.execPath, join(ROOT, "src/main.ts")];
const DOH = dohStamp({ address: "[::1]", host: "dns.test:9" });
const LISTED = `server_names = ['doh']
[static.doh]
stamp = '${DOH}'
[static.spare]
stamp = '${plainStamp({ port: 9 })}'
[static.relay]
stamp = '${relayStamp({ port: 9 })}'`;

const folder = scratchFolder({ "dnscrypt-proxy.toml": LISTED, lists: LISTED });
afterAll(() => folder[Symbol.dispose]());
const resolver = (words, cwd = folder.root) => run([...MAIN, ...words.split(" ")], { cwd });

test.each([
  ["-version", `${version}\n`],
  ["-check", expect.stringContaining("dnscrypt-proxy.toml is valid")],
  ["-config lists --check", expect.stringContaining("lists is valid")],
  ["-config=lists -list=true -json=false", "doh\n"],
  ["--list-all", "doh\nspare\n"],
  ["-list -include-relays -netprobe-timeout -1", "relay\ndoh\n"],
])("resolver %s", async (words, stdout) => {
  expect(await resolver(words)).toMatchObject({ status: 0, stdout });
});

test.each([
  ["-nonsense", 2, "nonsense"],
  ["-loglevel 7", 2, "0 to 6"],
  ["-json", 2, "-list"],
  ["-check -config", 2, "config"],
  ["-service install", 1, "scripts/deploy/resolver.service"],
])("resolver %s is refused", async (words, status, cause) => {
  expect(await resolver(words)).toMatchObject({ status, stderr: expect.stringContaining(cause) });
});

test("-json has dnscrypt-proxy's fields, order and layout", async () => {
  const fields = { name: "doh", proto: "DoH", ipv6: true, addrs: ["dns.test", "::1"], ports: [9] };
  const expected = [{ ...fields, dnssec: true, nolog: true, nofilter: true, stamp: DOH }];
  expect((await resolver("-list -json")).stdout).toBe(JSON.stringify(expected, undefined, 1));
});

test("-resolve reports through the running resolver", async () => {
  await using running = await resolverWith(({ name, questionType: type }) => {
    const answer = (data) => ({ answers: [{ name, type, ttl: 60, data }] });
    if (name === "resolver.dnscrypt.info") return answer("Resolver IP: 192.0.2.9");
    if (name === "9.2.0.192.in-addr.arpa") return answer("egress.example.com");
    if (name === "www.example.com" && type === "CNAME") return answer("example.com");
    if (name !== "example.com") return { rcode: NXDOMAIN };
    return type === "A" ? { answers: [a(name)] } : {};
  });
  const { status, stdout } = await resolver(`-resolve www.example.com,127.0.0.1:${running.port}`);
  expect(stdout).toContain("Resolver      : 192.0.2.9 (egress.example.com.)\nLying         : no\nDNSSEC        : no\n");
  expect(stdout).toContain("Canonical name: example.com.\n\nIPv4 addresses: 192.0.2.1\nIPv6 addresses: -\n");
  expect(status).toBe(0);
});

test("-show-certs prints the hash to pin, though the stamp's is outdated, and sends no query", async () => {
  using mock = await mockDoh();
  const { ca, leafPin } = testCertificates();
  const stamp = dohStamp({ address: "127.0.0.1", host: `dns.test:${mock.port}`, hashes: [Buffer.alloc(32)] });
  using files = scratchFolder({
    "ca.pem": ca,
    "resolver.toml": `[static.doh]\nstamp = '${stamp}'\nca_file = 'ca.pem'`,
  });
  const { status, stdout } = await resolver("-show-certs", files.root);
  expect(stdout).toContain(`doh: [CN=Test server] [${Buffer.from(leafPin).toHex()}]`);
  expect(stdout).toContain("pins none");
  expect([status, mock.requests.length, mock.probes.length]).toEqual([0, 0, 0]);
});

test.each([
  ["is removed on exit", false],
  ["is left to a successor", true],
])("log flags outlast a reload, and the PID file %s", async (_, succeeded) => {
  const upstream = await mockUpstream();
  const port = await freePort();
  using files = scratchFolder({ "resolver.toml": configFor(port, "", [upstream]) });
  const read = (name) => readFileSync(files.path(name), "utf8");
  const flags = ["-pidfile", "pid", "-logfile=log", "-loglevel", "3"];
  const child = Bun.spawn([...MAIN, ...flags], { cwd: files.root, stderr: "ignore" });
  try {
    await eventually(() => expect(read("pid")).toBe(`${child.pid}\n`), 20_000);
    files.write("resolver.toml", configFor(port, "odoh_servers = true", [upstream]));
    child.kill("SIGHUP");
    await eventually(() => expect(read("log")).toContain("odoh_servers"), 20_000);
    if (succeeded) files.write("pid", "another\n");
  } finally {
    child.kill();
    await child.exited;
    upstream.close();
  }
  expect(read("log")).not.toContain("NOTICE");
  expect(existsSync(files.path("pid"))).toBe(succeeded);
});
