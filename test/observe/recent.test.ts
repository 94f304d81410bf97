import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { Word } from "../../src/observe/logs/record.ts";
import { RecentRing } from "../../src/observe/recent/ring.ts";
import { query, sendUdp, times } from "../support/dns.ts";
import { mockRelay } from "../support/dnscrypt-relay.ts";
import { mockDnscrypt } from "../support/dnscrypt.ts";
import { BINARY, eventually, freePort, run } from "../support/harness.ts";
import { a, NXDOMAIN } from "../support/mock-upstream.ts";
import { resolverWith, startResolver } from "../support/resolver.ts";
import { dnscryptStamp, relayStamp } from "../support/stamps.ts";

const ADS = "[lists.ads]\nrules = ['ads.test.com', '198.51.100.0/24']";
const JSON_LOG = "[query_log]\nfile = 'q'\nformat = 'json'";
const KEY = "0123456789abcdeffedcba9876543210";

function script({ name }) {
  if (name.startsWith("nx.")) return { rcode: NXDOMAIN };
  if (name.startsWith("alias."))
    return { answers: [{ name, type: "CNAME", ttl: 300, data: "ads.test.com" }, a("ads.test.com")] };
  return { answers: [a(name, name.startsWith("ip.") ? "198.51.100.7" : "192.0.2.1")] };
}

async function keeping(recent, toml = "", files = {}) {
  const address = `127.0.0.1:${await freePort()}`;
  const resolver = await resolverWith(script, `${toml}\n[admin]\nlisten_address = '${address}'\nrecent = ${recent}`, {
    files,
  });
  const file = resolver.folder.path("resolver.toml");
  const log = async (body = {}) => {
    const headers = { "content-type": "application/json" };
    return (await fetch(`http://${address}/api/log`, { method: "POST", headers, body: JSON.stringify(body) })).json();
  };
  return {
    ...resolver,
    log,
    names: async (body = {}) => (await log(body)).queries.map(({ name }) => name),
    command: (...args) => [BINARY, "log", "--config", file, ...args],
    async reload(from, to) {
      resolver.folder.write("resolver.toml", readFileSync(file, "utf8").replace(from, to));
      expect(await resolver.service.reload()).toEqual({ errors: [], needRestart: [] });
    },
  };
}

function linesOf(resolver, count) {
  return eventually(() => {
    const lines = readFileSync(resolver.folder.path("q"), "utf8").split("\n").slice(0, -1);
    expect(lines).toHaveLength(count);
    return lines;
  });
}

test("the API and the JSON log tell how each query ended, and why", async () => {
  const toml = `cloaking_rules = 'cloaks'\nallowed_clients = ['127.0.0.0/30']\n${ADS}\n${JSON_LOG}
    [clients.kids]\nmatch = ['127.0.0.2']\nlists = ['ads']`;
  const cloaks = "fixed.com 192.0.2.9\nmoved.com www.com\nhidden.com ads.test.com\nlate.com ip.late.net";
  await using resolver = await keeping(100, toml, { cloaks });
  const blocked = { result: "blocked", outcome: "REJECT", list: "ads", rule: "*.ads.test.com", alias: null, ip: null };
  const byAddress = { ...blocked, rule: "198.51.100.0/24", ip: "198.51.100.7" };
  const cases = [
    ["www.com", { result: "forwarded", server: "u1", rcode: "NOERROR", protocol: "udp", group: "default", list: null }],
    ["x.ads.test.com", { ...blocked, group: "kids", client: "127.0.0.2" }, { from: "127.0.0.2" }],
    ["www.com", { result: "cached", cached: true, server: null, protocol: "tcp", list: null }, { tcp: true }],
    ["nx.com", { result: "forwarded", rcode: "NXDOMAIN" }],
    ...times(2, () => ["alias.com", { ...blocked, alias: "ads.test.com" }]),
    ...times(2, () => ["ip.com", byAddress]),
    ["fixed.com", { result: "local", outcome: "CLOAK", list: null }],
    ["localhost", { result: "local", outcome: "SYNTH" }],
    ["moved.com", { result: "local", outcome: "CLOAK" }],
    ["hidden.com", { ...blocked, alias: "ads.test.com" }],
    ["late.com", byAddress],
    ["www.com", { result: "rejected", outcome: "REJECT", rcode: "REFUSED" }, { from: "127.0.0.9" }],
  ];
  for (const [name, , options] of cases) await resolver.ask(name, "A", options);
  const expected = cases.map(([name, fields]) => ({ name, ...fields }));
  expect((await resolver.log()).queries).toMatchObject(expected);
  expect((await linesOf(resolver, cases.length)).map((line) => JSON.parse(line))).toMatchObject(expected);

  expect(await resolver.names({ client: "127.0.0.2/31" })).toEqual(["x.ads.test.com"]);
  expect(await resolver.names({ group: "kids" })).toEqual(["x.ads.test.com"]);
  expect(await resolver.names({ name: "ADS.test.com.", limit: 2 })).toEqual(["alias.com", "hidden.com"]);
  expect(await resolver.names({ result: "forwarded", name: "nx" })).toEqual(["nx.com"]);
  for (const bad of [{ result: "x" }, { limit: 0 }, { group: "x" }, { nam: "x" }])
    expect(await resolver.log(bad)).toHaveProperty("error");
});

test("only a few of the limited queries are recorded", async () => {
  await using resolver = await keeping(100, `${JSON_LOG}\n[rate_limit]\nqps = 1\nburst = 1\nslip = 0`);
  await Promise.all(times(80, () => sendUdp(resolver.port, query("localhost"), { wait: 200 })));
  await resolver.ask("localhost", "A", { from: "127.0.0.2" });
  const { queries } = await resolver.log();
  expect(queries.length).toBeLessThan(50);
  const limited = expect.objectContaining({ result: "limited", outcome: "DROP", rcode: null });
  expect(queries).toContainEqual(limited);
  expect((await linesOf(resolver, queries.length)).map((line) => JSON.parse(line))).toContainEqual(limited);
});

test("a cursor gives each query once, from every worker, and tells of a gap", async () => {
  await using resolver = await keeping(20, "workers = 2");
  let { cursor } = await resolver.log();
  for (let round = 0; round < 20; round++) {
    const names = times(20, (at) => `${"x".repeat(at + 1)}.${round}.localhost`);
    await Promise.all(names.map((name) => resolver.ask(name)));
    const reply = await resolver.log({ after: cursor });
    expect(reply.queries.map(({ name }) => name).toSorted()).toEqual(names.toSorted());
    expect(reply.missed).toBe(false);
    ({ cursor } = reply);
  }
  await Promise.all(times(21, () => resolver.ask("localhost")));
  expect(await resolver.log({ after: cursor })).toMatchObject({ missed: true, queries: { length: 20 } });
});

test("a ring never gives a record that has been written over", () => {
  const ring = new RecentRing(RecentRing.allocate(1));
  const positions = [];
  for (let serial = 0; serial < 300; serial++) {
    const at = ring.reserve();
    const end = at + 30 + ((serial * 7919) % 2000);
    ring.words.fill(0, at, end)[at + Word.Type] = serial;
    // The writer is in the middle of a record.
    for (const [index, position] of positions.entries()) expect(ring.read(position)?.entry.type ?? index).toBe(index);
    ring.publish(end);
    positions.push(ring.newest);
    expect(ring.read(ring.newest).entry.type).toBe(serial);
  }
  expect(ring.read(positions[0])).toBeUndefined();
});

test("a reload switches it on, keeps the queries with their groups, and switches it off", async () => {
  await using resolver = await keeping(0, "[clients.old]\nmatch = ['127.0.0.1']");
  expect((await resolver.log()).error).toContain("recent = 10000");
  await resolver.reload("recent = 0", "recent = 5");
  await resolver.ask("one.com");
  await resolver.reload("clients.old", "clients.new");
  await resolver.ask("two.com");
  expect((await resolver.log()).queries).toMatchObject([{ group: "old" }, { group: "new" }]);
  await resolver.reload("recent = 5", "recent = 0");
  expect(await resolver.log()).toHaveProperty("error");
});

test("an encrypted client can be chosen only as it is shown", async () => {
  await using resolver = await keeping(5, `[ip_encryption]\nalgorithm = 'ipcrypt-deterministic'\nkey = '${KEY}'`);
  await resolver.ask("one.com");
  const [{ client }] = (await resolver.log()).queries;
  expect(client).toContain(":");
  expect(await resolver.names({ client })).toEqual(["one.com"]);
  expect(await resolver.names({ client: "127.0.0.1" })).toEqual([]);
  await resolver.reload("deterministic", "nd");
  expect((await resolver.log({ client })).error).toContain("ipcrypt-nd");
});

test("a lease names the client, unless addresses are encrypted", async () => {
  const lease = (name) => `0 02:00:00:00:00:01 127.0.0.2 ${name} *\n`;
  const toml = `${JSON_LOG}\n[devices]\nlease_files = ['leases']\n[ip_encryption]\nalgorithm = 'none'\nkey = '${KEY}'`;
  await using resolver = await keeping(5, toml, { leases: lease("tablet") });
  const ask = () => resolver.ask("one.com", "A", { from: "127.0.0.2" });
  await ask();
  await resolver.ask("two.com");
  await linesOf(resolver, 2);
  for (const client of ["Tablet", "02-00-00-00-00-01"])
    expect((await resolver.log({ client })).queries).toMatchObject([{ device: "tablet" }]);
  expect((await resolver.log({ client: "phone" })).error).toContain("known device");
  resolver.folder.write("leases", lease("phone"));
  await eventually(async () => expect(await resolver.names({ client: "phone" })).toEqual(["one.com"]));
  await ask();
  await resolver.reload("'none'", "'ipcrypt-deterministic'");
  await ask();
  const devices = (await linesOf(resolver, 4)).map((line) => JSON.parse(line).device);
  expect(devices).toEqual(["tablet", null, "phone", null]);
  expect(JSON.stringify(await resolver.log())).not.toContain("phone");
  expect(await resolver.log({ client: "phone" })).toHaveProperty("error");
});

test("the command shows and follows, and keeps a name as text", async () => {
  await using resolver = await keeping(50, ADS);
  for (const name of ["\u001b[2J.com", "alias.com"]) await resolver.ask(name);
  expect((await run(resolver.command())).stdout.split("\n")).toEqual([
    expect.stringMatching(/127\.0\.0\.1 +default udp +forwarded NOERROR +A +\\027\[2j\.com {2}u1, \d+ ms$/),
    expect.stringMatching(/blocked .* alias\.com {2}list ads, rule \*\.ads\.test\.com, alias ads\.test\.com$/),
    "",
  ]);
  expect((await run(resolver.command("--result", "nope"))).status).toBe(2);

  await using child = Bun.spawn(resolver.command("-f", "--blocked", "--json", "-n", "1"), { stdout: "pipe" });
  const reader = child.stdout.getReader();
  const next = async () => JSON.parse(Buffer.from((await reader.read()).value).toString()).name;
  expect(await next()).toBe("alias.com");
  for (const name of ["www.com", "ip.com"]) await resolver.ask(name);
  expect(await next()).toBe("ip.com");
  await resolver.reload("recent = 50", "recent = 60");
  await resolver.ask("ads.test.com");
  expect(await next()).toBe("ads.test.com");
});

test("following ends when its reader has left", async () => {
  await using resolver = await keeping(50);
  const asking = setInterval(() => void resolver.ask("localhost").catch(() => {}), 50);
  const { stdout } = await run([
    "bash",
    "-c",
    'timeout 10 "$@" | head -1; echo "${PIPESTATUS[0]}"',
    "-",
    ...resolver.command("-f"),
  ]);
  clearInterval(asking);
  expect(stdout).toMatch(/localhost\n0\n$/);
});

test.each(["name", "stamp"])("the query log has the relay that a route gives by %s", async (form) => {
  using mock = await mockDnscrypt();
  using relay = await mockRelay();
  const stamp = relayStamp(relay);
  await using resolver = await startResolver(`server_names = ['crypt']
    [query_log]\nfile = 'q'
    [static.crypt]\nstamp = '${dnscryptStamp(mock)}'
    [static.Hop]\nstamp = '${stamp}'
    [anonymized_dns]\nroutes = [{ server_name = 'crypt', via = ['${form === "name" ? "Hop" : stamp}'] }]`);
  for (let turn = 0; turn < 2; turn++) await resolver.ask("www.com");
  expect((await linesOf(resolver, 2)).map((line) => line.split("\t").slice(-2))).toEqual([
    ["crypt", form === "name" ? "Hop" : `127.0.0.1:${relay.endpoint.port}`],
    ["-", "-"],
  ]);
});
